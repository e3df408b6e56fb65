libinternal_la_SOURCES += \
	loaders/table/columns.c \
	loaders/table/layout.c loaders/table/layout.h \
	loaders/table/names.c \
	loaders/table/origin.h \
	loaders/table/stage.c \
	loaders/table/value.c loaders/table/value.h
