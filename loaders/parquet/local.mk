libinternal_la_SOURCES += loaders/parquet/duck.c loaders/parquet/duck.h loaders/parquet/open.c \
	loaders/parquet/int96.c loaders/parquet/int96.h
