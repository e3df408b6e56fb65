libinternal_la_SOURCES += \
	loaders/packed/block.c \
	loaders/packed/header.c \
	loaders/packed/index.c \
	loaders/packed/open.c \
	loaders/packed/packed.h \
	loaders/packed/read.c
