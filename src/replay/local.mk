libinternal_la_SOURCES += \
	src/replay/attach.c \
	src/replay/description.c src/replay/description.h \
	src/replay/draw.c src/replay/draw.h \
	src/replay/envs.c src/replay/envs.h \
	src/replay/backoff.c src/replay/backoff.h \
	src/replay/priority.c src/replay/priority.h \
	src/replay/push.c \
	src/replay/replay.h \
	src/replay/roles.c \
	src/replay/runs.c \
	src/replay/save.c \
	src/replay/transitions.c \
	src/replay/writer_slot.c src/replay/writer_slot.h \
	src/replay/supply.c
