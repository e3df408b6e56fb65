libinternal_la_SOURCES += \
	src/base/bytes.c src/base/bytes.h \
	src/base/clock.h \
	src/base/error.c src/base/error.h \
	src/base/hash.h \
	src/base/number.h \
	src/base/version.c
