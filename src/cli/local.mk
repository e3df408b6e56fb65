bin_PROGRAMS += ringfeed
ringfeed_SOURCES = \
	src/cli/arguments.c src/cli/arguments.h \
	src/cli/cat.c \
	src/cli/command.h \
	src/cli/data.c src/cli/data.h \
	src/cli/inspect.c \
	src/cli/main.c \
	src/cli/print.c src/cli/print.h \
	src/cli/progress.c src/cli/progress.h \
	src/cli/real.c \
	src/cli/rows.c src/cli/rows.h \
	src/cli/sheet.c src/cli/sheet.h \
	src/cli/verify.c \
	src/cli/write.c
ringfeed_LDADD = libringfeed.la $(CJSON_LIBS) $(ZLIB_LIBS) -lm
