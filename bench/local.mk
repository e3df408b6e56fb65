bin_PROGRAMS += loaderbench
loaderbench_SOURCES = \
	bench/bare.c bench/bare.h \
	bench/channel.c bench/channel.h bench/channel_bare.c bench/channel_ring.c bench/channel_stream.c \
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
	bench/ranks.c bench/ranks.h \
	bench/replay.c \
	bench/replay_soak.c \
	bench/results.c bench/results.h \
	bench/run.c \
	bench/soak.c \
	bench/specimen.c bench/specimen.h \
	bench/synthetic.c bench/synthetic.h \
	bench/timing.c bench/timing.h \
	bench/traffic.c bench/traffic.h \
	bench/transport.c \
	bench/trials.c bench/trials.h \
	bench/tune.c \
	bench/workload.c bench/workload.h \
	src/cli/data.c
loaderbench_LDADD = libringfeed.la $(CJSON_LIBS) -lm

noinst_PROGRAMS += bench/hot_paths
bench_hot_paths_SOURCES = bench/hot_paths.c bench/child.c bench/console.c bench/consumer.c \
	bench/synthetic.c bench/timing.c
bench_hot_paths_LDADD = libringfeed.la -lm
bench_hot_paths_LDFLAGS = -no-install

# compare.py builds these for itself. They are built here too, so that a change which breaks one is seen at once.
check_PROGRAMS += bench/peers/feed bench/peers/limits
peer_sources = bench/peers/outcome.c bench/peers/outcome.h bench/console.c bench/processes.c bench/timing.c
bench_peers_feed_SOURCES = bench/peers/feed.c $(peer_sources)
bench_peers_feed_LDADD = libringfeed.la -lm
bench_peers_limits_SOURCES = bench/peers/limits.c bench/child.c $(peer_sources)
bench_peers_limits_LDADD = $(ZSTD_LIBS) $(CJSON_LIBS) -lm

dist_man_MANS += man/loaderbench.1
EXTRA_DIST += bench/instructions.json bench/instructions.py bench/peers/replay.py bench/peers/transport.py
