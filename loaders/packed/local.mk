libinternal_la_SOURCES += loaders/packed/open.c
