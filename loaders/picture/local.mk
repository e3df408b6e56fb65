libinternal_la_SOURCES += \
	loaders/picture/decode.c loaders/picture/decode.h \
	loaders/picture/folder.c loaders/picture/folder.h \
	loaders/picture/huffman.c loaders/picture/huffman.h \
	loaders/picture/jpeg.c \
	loaders/picture/kernels.c loaders/picture/kernels.h \
	loaders/picture/kernels_avx2.c \
	loaders/picture/open.c \
	loaders/picture/png.c \
	loaders/picture/recipe.c loaders/picture/recipe.h \
	loaders/picture/resample.c loaders/picture/resample.h \
	loaders/picture/stage.c loaders/picture/stage.h \
	loaders/picture/view.c loaders/picture/view.h
