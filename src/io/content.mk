libinternal_la_SOURCES += \
	src/base/decimal.h src/base/search.h \
	src/io/codec.h \
	src/io/frames.c src/io/frames.h \
	src/io/gzip.c \
	src/io/index.c src/io/index.h \
	src/io/input.c src/io/input.h \
	src/io/lines.c src/io/lines.h \
	src/io/utf16.c src/io/utf8.h \
	src/io/zstd.c
