libinternal_la_SOURCES += \
	src/graph/callback_stage.c src/graph/callback_stage.h \
	src/graph/categories.c \
	src/graph/combination.c src/graph/combination.h src/graph/combination_fields.c \
	src/graph/concat.c src/graph/concat.h \
	src/graph/deferred.c src/graph/deferred.h \
	src/graph/file_names.c src/graph/file_names.h \
	src/graph/filter.c src/graph/filter.h \
	src/graph/flat_map.c \
	src/graph/member_cursor.c src/graph/member_input.c src/graph/member_input.h \
	src/graph/hints.c src/graph/hints.h \
	src/graph/identity.c src/graph/identity.h \
	src/graph/landmarks.c src/graph/landmarks.h \
	src/graph/load.c src/graph/load.h \
	src/graph/meter.c src/graph/meter.h \
	src/graph/mix.c src/graph/mix.h src/graph/mix_cursor.h src/graph/mix_shard.c \
	src/graph/mix_drop.c src/graph/mix_resume.c src/graph/mix_resume.h \
	src/graph/mix_tree.c src/graph/mix_tree.h src/graph/stage_cursor.h \
	src/graph/nested.c src/graph/nested.h \
	src/graph/outline.c src/graph/outline.h \
	src/graph/pairing.c src/graph/pairing.h \
	src/graph/planner.c src/graph/planner.h \
	src/graph/read_ahead.c src/graph/read_ahead.h \
	src/graph/reader.c src/graph/reader.h \
	src/graph/rebuild.c src/graph/rebuild.h \
	src/graph/shard_stage.c src/graph/shard_stage.h \
	src/graph/shuffling.c \
	src/graph/source.c src/graph/source.h \
	src/graph/stage_input.c src/graph/stage_input.h \
	src/graph/stream.c src/graph/stream.h \
	src/graph/stream_hints.c src/graph/stream_hints.h \
	src/graph/subset.c \
	src/graph/warning.c \
	src/graph/window.c src/graph/window.h \
	src/graph/zip.c
