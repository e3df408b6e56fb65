libinternal_la_SOURCES += \
	loaders/stores.c loaders/stores.h \
	src/io/braces.c src/io/braces.h \
	src/io/disk.c src/io/disk.h \
	src/io/file.c src/io/file.h \
	src/io/fingerprint.c src/io/fingerprint.h \
	src/io/folder.c src/io/folder.h \
	src/io/names.c src/io/names.h \
	src/io/pipe.c src/io/pipe.h \
	src/io/promise.c src/io/promise.h \
	src/io/url.c src/io/url.h \
	src/io/remote/settings.h
