libinternal_la_SOURCES += \
	loaders/array/array.h loaders/array/gather.c loaders/array/npz.c loaders/array/open.c loaders/array/read.c \
	loaders/idx.c loaders/npy.c
