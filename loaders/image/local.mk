libinternal_la_SOURCES += \
	loaders/image/folder.c loaders/image/folder.h \
	loaders/image/open.c
