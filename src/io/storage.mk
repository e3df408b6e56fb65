libinternal_la_SOURCES += \
	src/io/file.c src/io/file.h \
	src/io/fingerprint.c src/io/fingerprint.h \
	src/io/names.c src/io/names.h
