libinternal_la_SOURCES += \
	loaders/array/array.h loaders/array/gather.c loaders/array/idx.c loaders/array/memory.c loaders/array/npy.c \
	loaders/array/npz.c loaders/array/open.c loaders/array/read.c loaders/array/set.h loaders/array/view.h
