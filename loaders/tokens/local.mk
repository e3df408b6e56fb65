libinternal_la_SOURCES += \
	loaders/tokens/find.c \
	loaders/tokens/marked.c \
	loaders/tokens/megatron.c \
	loaders/tokens/megatron_index.c loaders/tokens/megatron_index.h \
	loaders/tokens/npy.c \
	loaders/tokens/open.c \
	loaders/tokens/options.c \
	loaders/tokens/segments.c \
	loaders/tokens/tokens.h \
	loaders/tokens/windows.c
