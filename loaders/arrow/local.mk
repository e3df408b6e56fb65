libinternal_la_SOURCES += \
	loaders/arrow/arrow.h loaders/arrow/cell.c loaders/arrow/cell.h loaders/arrow/json.c loaders/arrow/open.c \
	loaders/arrow/part.c loaders/arrow/part.h loaders/arrow/plan.c loaders/arrow/read.c loaders/arrow/type.c \
	loaders/arrow/write.c
libinternal_la_SOURCES += \
	loaders/arrow/array.c loaders/arrow/bind.c loaders/arrow/extension.c \
	loaders/arrow/facts.c loaders/arrow/facts.h loaders/arrow/field.c loaders/arrow/field.h \
	loaders/arrow/metadata.c loaders/arrow/metadata.h loaders/arrow/page_hints.c loaders/arrow/page_hints.h \
	loaders/arrow/scan.c loaders/arrow/scan.h \
	loaders/arrow/type.h loaders/arrow/unify.c loaders/arrow/unify.h loaders/arrow/union_json.c \
	loaders/arrow/write.h loaders/arrow/write_array.c loaders/arrow/write_run.c loaders/arrow/write_stack.c

include loaders/table/local.mk
