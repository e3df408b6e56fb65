libinternal_la_SOURCES += \
	loaders/parquet/infer.c loaders/parquet/infer.h loaders/parquet/open.c loaders/parquet/plugin.c \
	loaders/parquet/plugin.h
libinternal_la_SOURCES += \
	loaders/arrow/file_access.c loaders/arrow/file_access.h loaders/arrow/file_stream.c loaders/arrow/file_stream.h \
	loaders/arrow/find.c loaders/arrow/footer.c loaders/arrow/footer.h loaders/arrow/spill.c loaders/arrow/spill.h \
	loaders/arrow/weight.c loaders/arrow/weight.h
libinternal_la_SOURCES += \
	loaders/arrow/chunk_map.h loaders/arrow/flatbuffer.h loaders/arrow/ipc_index.c loaders/arrow/ipc_index.h \
	loaders/arrow/ipc_message.c loaders/arrow/ipc_message.h loaders/arrow/ipc_projection.c \
	loaders/arrow/ipc_projection.h loaders/arrow/parquet_footer.c loaders/arrow/parquet_footer.h \
	loaders/arrow/read_ahead.c loaders/arrow/read_ahead.h loaders/arrow/thrift.h
