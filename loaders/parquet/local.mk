libinternal_la_SOURCES += loaders/parquet/duck.c loaders/parquet/duck.h loaders/parquet/open.c
