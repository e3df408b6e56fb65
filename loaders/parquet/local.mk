libinternal_la_SOURCES += loaders/parquet/open.c
