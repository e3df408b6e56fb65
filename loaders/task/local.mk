libinternal_la_SOURCES += \
	loaders/task/stretch.c \
	loaders/task/sweep.c \
	loaders/task/task.c \
	loaders/task/task.h \
	loaders/task/verify.c
