libinternal_la_SOURCES += \
	src/tasks/digest.c \
	src/tasks/pack.c \
	src/tasks/place.c \
	src/tasks/shards.c src/tasks/shards.h \
	src/tasks/snapshot.c src/tasks/snapshot.h \
	src/tasks/range.c \
	src/tasks/scan.c \
	src/tasks/task.c src/tasks/task.h \
	src/tasks/verify.c
