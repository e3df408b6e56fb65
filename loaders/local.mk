include src/io/local.mk

libinternal_la_SOURCES += \
	loaders/array/array.h loaders/array/gather.c loaders/array/open.c loaders/array/read.c \
	loaders/format.h \
	loaders/idx.c \
	loaders/jsonl/json.c loaders/jsonl/json.h \
	loaders/jsonl/jsonl.h loaders/jsonl/open.c loaders/jsonl/read.c \
	loaders/jsonl/record.c loaders/jsonl/scalar.c \
	loaders/jsonl/record_type.c loaders/jsonl/record_type.h \
	loaders/npy.c \
	loaders/open.c \
	loaders/options.c loaders/options.h \
	src/source/zip.c
