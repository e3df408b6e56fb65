check_suites += tests/check_conformance

loader_fixtures = tests/loaders/fixtures.c tests/loaders/fixtures.h src/cli/print.c src/cli/float_text.c

tests_check_conformance_SOURCES = tests/loaders/conformance.c tests/loaders/kinds.c tests/loaders/kinds.h \
	tests/loaders/hints.c tests/loaders/hints.h tests/loaders/slices.c tests/loaders/slices.h $(loader_fixtures)
tests_check_conformance_LDADD = $(test_libs)
tests_check_conformance_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=rfi_range_list_add,--wrap=rfi_range_list_prefetch,--wrap=rfi_disk_read

check_suites += tests/check_detect
tests_check_detect_SOURCES = tests/loaders/detect.c $(loader_fixtures)
tests_check_detect_LDADD = $(test_libs)

check_suites += tests/check_packed
tests_check_packed_SOURCES = tests/loaders/packed.c $(loader_fixtures)
tests_check_packed_LDADD = $(test_libs)

check_suites += tests/check_pack_shuffle
tests_check_pack_shuffle_SOURCES = tests/loaders/pack_shuffle.c $(loader_fixtures)
tests_check_pack_shuffle_LDADD = $(test_libs)

check_suites += tests/check_shuffling
tests_check_shuffling_SOURCES = tests/loaders/shuffling.c $(loader_fixtures)
tests_check_shuffling_LDADD = $(test_libs)

check_suites += tests/check_snapshot
tests_check_snapshot_SOURCES = tests/loaders/snapshot.c $(loader_fixtures)
tests_check_snapshot_LDADD = $(test_libs)

EXTRA_DIST += tests/fuzz/manifest.c tests/fuzz/packed.c
