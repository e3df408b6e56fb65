libinternal_la_SOURCES += \
	src/io/codec.h \
	src/io/file.c src/io/file.h \
	src/io/fingerprint.c src/io/fingerprint.h \
	src/io/gzip.c \
	src/io/input.c src/io/input.h \
	src/io/lines.c src/io/lines.h \
	src/io/names.c src/io/names.h \
	src/io/utf8.h \
	src/io/zstd.c
