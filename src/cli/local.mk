bin_PROGRAMS += ringfeed
ringfeed_SOURCES = \
	src/cli/cat.c \
	src/cli/command.h \
	src/cli/data.c src/cli/data.h \
	src/cli/main.c \
	src/cli/print.c src/cli/print.h \
	src/cli/real.c
ringfeed_LDADD = libringfeed.la $(CJSON_LIBS) -lm
