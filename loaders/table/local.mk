libinternal_la_SOURCES += loaders/table/columns.c loaders/table/layout.c loaders/table/layout.h loaders/table/value.h
