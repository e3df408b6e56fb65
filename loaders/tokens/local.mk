libinternal_la_SOURCES += \
	loaders/tokens/documents.c loaders/tokens/documents.h loaders/tokens/marked.c loaders/tokens/megatron.c \
	loaders/tokens/npy.c loaders/tokens/open.c loaders/tokens/pool.c loaders/tokens/regroup.c \
	loaders/tokens/tokens.h loaders/tokens/windows.c
