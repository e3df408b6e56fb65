check_suites += tests/check_arrays tests/check_conformance tests/check_files tests/check_jsonl

loader_fixtures = tests/loaders/fixtures.c tests/loaders/fixtures.h src/cli/print.c src/cli/real.c

tests_check_arrays_SOURCES = tests/loaders/arrays.c $(loader_fixtures)
tests_check_arrays_LDADD = $(test_libs)
tests_check_conformance_SOURCES = tests/loaders/conformance.c $(loader_fixtures)
tests_check_conformance_LDADD = $(test_libs)
tests_check_files_SOURCES = tests/loaders/files.c $(loader_fixtures)
tests_check_files_LDADD = $(test_libs)
tests_check_jsonl_SOURCES = tests/loaders/jsonl.c $(loader_fixtures)
tests_check_jsonl_LDADD = $(test_libs)
