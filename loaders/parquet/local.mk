libinternal_la_SOURCES += \
	loaders/parquet/duck.c loaders/parquet/duck.h loaders/parquet/footer.c loaders/parquet/footer.h \
	loaders/parquet/int96.c loaders/parquet/int96.h loaders/parquet/numbers.c loaders/parquet/numbers.h \
	loaders/parquet/open.c loaders/parquet/infer.c loaders/parquet/infer.h
