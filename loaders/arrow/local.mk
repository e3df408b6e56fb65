libinternal_la_SOURCES += \
	loaders/arrow/arrow.h loaders/arrow/cell.c loaders/arrow/cell.h loaders/arrow/json.c loaders/arrow/open.c \
	loaders/arrow/part.c loaders/arrow/part.h loaders/arrow/plan.c loaders/arrow/read.c loaders/arrow/type.c \
	loaders/arrow/write.c

include loaders/table/local.mk
