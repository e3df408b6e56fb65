libinternal_la_SOURCES += \
	loaders/arrow/abi.h loaders/arrow/arrow.h loaders/arrow/cell.c loaders/arrow/cell.h loaders/arrow/json.c \
	loaders/arrow/open.c loaders/arrow/plan.c loaders/arrow/read.c loaders/arrow/type.c loaders/arrow/write.c

include loaders/table/local.mk
