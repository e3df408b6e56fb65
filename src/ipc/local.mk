libinternal_la_SOURCES += \
	src/ipc/bell.c src/ipc/bell.h \
	src/ipc/buffer.c src/ipc/buffer.h \
	src/ipc/ring.h \
	src/ipc/segment.c src/ipc/segment.h \
	src/ipc/shelf.h \
	src/ipc/spin.h \
	src/ipc/word.h
