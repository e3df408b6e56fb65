libinternal_la_SOURCES += \
	loaders/snapshot/manifest.c \
	loaders/snapshot/manifest.h \
	loaders/snapshot/open.c \
	loaders/snapshot/parse.c
