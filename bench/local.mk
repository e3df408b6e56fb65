bin_PROGRAMS += loaderbench
loaderbench_SOURCES = \
	bench/bare.c bench/bare.h \
	bench/commands.h \
	bench/console.c bench/console.h \
	bench/consumer.c bench/consumer.h \
	bench/core.c \
	bench/escape.c bench/escape.h \
	bench/flags.c bench/flags.h \
	bench/grid.c \
	bench/main.c \
	bench/plot.c bench/plot.h \
	bench/processes.c bench/processes.h \
	bench/report.c bench/report.h \
	bench/synthetic.c bench/synthetic.h \
	bench/timing.c bench/timing.h \
	bench/trials.c bench/trials.h
loaderbench_LDADD = libringfeed.la $(CJSON_LIBS) -lm
