libinternal_la_SOURCES += \
	loaders/arrow/arrow.h loaders/arrow/cell.c loaders/arrow/cell.h loaders/arrow/json.c loaders/arrow/open.c \
	loaders/arrow/part.c loaders/arrow/part.h loaders/arrow/plan.c loaders/arrow/read.c loaders/arrow/type.c \
	loaders/arrow/write.c
libinternal_la_SOURCES += loaders/arrow/classes.c loaders/arrow/classes.h loaders/arrow/metadata.c \
	loaders/arrow/metadata.h

include loaders/table/local.mk
