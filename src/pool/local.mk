libinternal_la_SOURCES += \
	src/pool/board.c src/pool/board.h \
	src/pool/crew.c src/pool/crew.h \
	src/pool/crowding.c src/pool/crowding.h \
	src/pool/death.c src/pool/death.h \
	src/pool/family.c src/pool/family.h \
	src/pool/inherit.c src/pool/inherit.h \
	src/pool/launcher.c src/pool/launcher.h \
	src/pool/machine.c src/pool/machine.h \
	src/pool/rebuilt.c \
	src/pool/server.c src/pool/server.h \
	src/pool/sizing.c src/pool/sizing.h \
	src/pool/supervisor.c src/pool/supervisor.h \
	src/pool/ticket.h \
	src/pool/tuner.c src/pool/tuner.h \
	src/pool/worker.c src/pool/worker.h
