libinternal_la_SOURCES += loaders/tokens/open.c
libinternal_la_SOURCES += loaders/tokens/megatron.c loaders/tokens/documents.c
