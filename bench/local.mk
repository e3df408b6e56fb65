bin_PROGRAMS += loaderbench
loaderbench_SOURCES = \
	bench/bare.c bench/bare.h \
	bench/child.c bench/child.h \
	bench/commands.h \
	bench/console.c bench/console.h \
	bench/consumer.c bench/consumer.h \
	bench/core.c \
	bench/escape.c bench/escape.h \
	bench/flags.c bench/flags.h \
	bench/grid.c \
	bench/ledger.c bench/ledger.h \
	bench/main.c \
	bench/plot.c bench/plot.h \
	bench/processes.c bench/processes.h \
	bench/replay.c \
	bench/replay_soak.c \
	bench/results.c bench/results.h \
	bench/run.c \
	bench/soak.c \
	bench/specimen.c bench/specimen.h \
	bench/synthetic.c bench/synthetic.h \
	bench/timing.c bench/timing.h \
	bench/trials.c bench/trials.h \
	bench/tune.c \
	bench/workload.c bench/workload.h \
	src/cli/data.c
loaderbench_LDADD = libringfeed.la $(CJSON_LIBS) -lm

dist_man_MANS += man/loaderbench.1
EXTRA_DIST += bench/peers/replay.py
