libinternal_la_SOURCES += \
	src/source/combination.c src/source/combination.h \
	src/source/concat.c \
	src/source/feed.c src/source/feed.h \
	src/source/mix.c \
	src/source/subset.c \
	src/source/zip.c
