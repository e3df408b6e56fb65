libinternal_la_SOURCES += \
	loaders/task/digest.c \
	loaders/task/pack.c \
	loaders/task/place.c \
	loaders/task/shards.c \
	loaders/task/shards.h \
	loaders/task/snapshot.c \
	loaders/task/snapshot.h \
	loaders/task/stretch.c \
	loaders/task/sweep.c \
	loaders/task/task.c \
	loaders/task/task.h \
	loaders/task/verify.c
