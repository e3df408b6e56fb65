libinternal_la_SOURCES += \
	loaders/driver/callbacks.h \
	loaders/driver/driver.h \
	loaders/driver/hints.c \
	loaders/driver/locate.c \
	loaders/driver/offsets.c loaders/driver/offsets.h \
	loaders/driver/publish.c \
	loaders/driver/source.c \
	loaders/driver/stream.c \
	loaders/driver/worker.c
