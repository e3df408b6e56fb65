libinternal_la_SOURCES += \
	src/base/bytes.c src/base/bytes.h \
	src/base/clock.h \
	src/base/decimal.h \
	src/base/descriptor.h \
	src/base/draft.c src/base/draft.h \
	src/base/error.c src/base/error.h \
	src/base/hash.h \
	src/base/library.c src/base/library.h \
	src/base/number.h \
	src/base/pipes.c src/base/pipes.h \
	src/base/schema.c src/base/schema.h \
	src/base/search.h \
	src/base/sized.c src/base/sized.h \
	src/base/store.c src/base/store.h \
	src/base/utf8.h \
	src/base/version.c \
	src/batch/column.c \
	src/batch/notes.c src/batch/notes.h \
	src/batch/sample.c src/batch/sample.h \
	src/batch/table.c src/batch/table.h \
	src/ipc/bell.c src/ipc/bell.h \
	src/ipc/buffer.c src/ipc/buffer.h \
	src/ipc/ring.h \
	src/ipc/segment.c src/ipc/segment.h \
	src/ipc/shelf.h \
	src/ipc/spin.h \
	src/ipc/word.h \
	src/loader/batch.c src/loader/batch.h \
	src/loader/blame.c \
	src/loader/checkpoint.c \
	src/loader/delivery.c \
	src/loader/diagnose.c \
	src/loader/dispatch.c src/loader/dispatch.h \
	src/loader/ending.c \
	src/loader/loader.c src/loader/loader.h \
	src/loader/map_feed.c \
	src/loader/options.c src/loader/options.h \
	src/loader/pace.c src/loader/pace.h \
	src/loader/padding.c src/loader/padding.h \
	src/loader/sampler.c src/loader/sampler.h \
	src/loader/shard.c src/loader/shard.h \
	src/loader/stats.c \
	src/loader/stream_feed.c \
	src/loader/tails.c \
	src/loader/waiter.c \
	src/loader/wake.c \
	src/plan/cursor.h \
	src/plan/deal.c src/plan/deal.h \
	src/plan/identity.c \
	src/plan/keys.h \
	src/plan/ranks.c src/plan/ranks.h \
	src/plan/route.h \
	src/plan/schedule.c src/plan/schedule.h \
	src/plan/shuffle.c src/plan/shuffle.h \
	src/plan/state.h \
	src/plan/state_merge.c \
	src/plan/state_parse.c \
	src/plan/state_print.c \
	src/pool/board.c src/pool/board.h \
	src/pool/crew.c src/pool/crew.h \
	src/pool/crowding.c src/pool/crowding.h \
	src/pool/death.c src/pool/death.h \
	src/pool/family.c src/pool/family.h \
	src/pool/inherit.c src/pool/inherit.h \
	src/pool/launcher.c src/pool/launcher.h \
	src/pool/machine.c src/pool/machine.h \
	src/pool/rebuilt.c \
	src/pool/server.c src/pool/server.h \
	src/pool/sizing.c src/pool/sizing.h \
	src/pool/supervisor.c src/pool/supervisor.h \
	src/pool/ticket.h \
	src/pool/tuner.c src/pool/tuner.h \
	src/pool/worker.c src/pool/worker.h \
	src/source/combination.c src/source/combination.h \
	src/source/concat.c \
	src/source/feed.c src/source/feed.h \
	src/source/load.c src/source/load.h \
	src/source/mix.c \
	src/source/nested.c src/source/nested.h \
	src/source/reader.c src/source/reader.h \
	src/source/source.c src/source/source.h \
	src/source/stream.c src/source/stream.h \
	src/source/subset.c \
	src/source/window.c src/source/window.h \
	src/source/zip.c
