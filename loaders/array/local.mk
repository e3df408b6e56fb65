libinternal_la_SOURCES += \
	loaders/array/archive.c loaders/array/archive.h \
	loaders/array/extent.c loaders/array/extent.h \
	loaders/array/fetch.c \
	loaders/array/files.c loaders/array/files.h \
	loaders/array/gather.c \
	loaders/array/idx.c \
	loaders/array/iterate.c \
	loaders/array/memory.c \
	loaders/array/npy.c \
	loaders/array/npz.c \
	loaders/array/prefetch.c \
	loaders/array/read.c \
	loaders/array/region.c loaders/array/region.h \
	loaders/array/rows.c \
	loaders/array/set.c loaders/array/set.h \
	loaders/array/spool.c loaders/array/spool.h \
	loaders/array/value.c loaders/array/value.h \
	loaders/array/view.h
