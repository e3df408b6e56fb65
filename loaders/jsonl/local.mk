libinternal_la_SOURCES += \
	loaders/parts.c loaders/parts.h \
	loaders/jsonl/json.c loaders/jsonl/json.h \
	loaders/jsonl/jsonl.h loaders/jsonl/open.c loaders/jsonl/read.c \
	loaders/jsonl/record.c loaders/jsonl/scalar.c \
	loaders/jsonl/record_type.c loaders/jsonl/record_type.h
