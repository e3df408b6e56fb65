libinternal_la_SOURCES += \
	loaders/snapshot/digest.c \
	loaders/snapshot/manifest.c \
	loaders/snapshot/manifest.h \
	loaders/snapshot/open.c \
	loaders/snapshot/parse.c \
	loaders/snapshot/place.c \
	loaders/snapshot/take.c
