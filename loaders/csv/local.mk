libinternal_la_SOURCES += loaders/csv/open.c
