bin_PROGRAMS += loaderbench
loaderbench_SOURCES = $(tool_sources) \
	bench/commands.h \
	bench/grid.c \
	bench/main.c \
	bench/run.c \
	bench/tune.c \
	bench/workload.c bench/workload.h \
	bench/core/bare.c bench/core/bare.h \
	bench/core/core.c \
	bench/core/ranks.c bench/core/ranks.h \
	bench/core/trials.c bench/core/trials.h \
	bench/replay/replay.c \
	bench/replay/soak.c \
	bench/report/escape.c bench/report/escape.h \
	bench/report/plot.c bench/report/plot.h \
	bench/report/results.c bench/report/results.h \
	bench/rig/child.c bench/rig/child.h \
	bench/rig/consumer.c bench/rig/consumer.h \
	bench/rig/processes.c bench/rig/processes.h \
	bench/rig/synthetic.c bench/rig/synthetic.h \
	bench/rig/timing.c bench/rig/timing.h \
	bench/soak/ledger.c bench/soak/ledger.h \
	bench/soak/soak.c \
	bench/soak/specimen.c bench/soak/specimen.h \
	bench/transport/channel.c bench/transport/channel.h \
	bench/transport/channel_bare.c \
	bench/transport/channel_ring.c \
	bench/transport/channel_stream.c \
	bench/transport/traffic.c bench/transport/traffic.h \
	bench/transport/transport.c
loaderbench_LDADD = libringfeed.la $(CJSON_LIBS) -lm

noinst_PROGRAMS += bench/hot_paths
bench_hot_paths_SOURCES = bench/hot_paths.c src/cli/common/console.c \
	bench/rig/child.c bench/rig/consumer.c bench/rig/synthetic.c bench/rig/timing.c
bench_hot_paths_LDADD = libringfeed.la -lm
bench_hot_paths_LDFLAGS = -no-install

noinst_PROGRAMS += bench/storage/server
bench_storage_server_SOURCES = bench/storage/bucket.c bench/storage/bucket.h bench/storage/server.c

# compare.py builds these for itself. They are built here too, so that a change which breaks one is seen at once.
check_PROGRAMS += bench/peers/feed bench/peers/limits
peer_sources = bench/peers/outcome.c bench/peers/outcome.h src/cli/common/console.c \
	bench/rig/processes.c bench/rig/timing.c
bench_peers_feed_SOURCES = bench/peers/feed.c $(peer_sources)
bench_peers_feed_LDADD = libringfeed.la -lm
bench_peers_limits_SOURCES = bench/peers/limits.c bench/rig/child.c $(peer_sources)
bench_peers_limits_LDADD = $(ZSTD_LIBS) $(CJSON_LIBS) -lm

dist_man_MANS += man/loaderbench.1
EXTRA_DIST += bench/instructions.json bench/instructions.py bench/peers/replay.py bench/peers/transport.py
EXTRA_DIST += bench/storage/data.py bench/storage/disk.py bench/storage/loopback.py bench/storage/opening.py \
	bench/storage/page_cache.py bench/storage/remote.py bench/storage/run.py bench/storage/streams.py \
	bench/storage/trials.py
