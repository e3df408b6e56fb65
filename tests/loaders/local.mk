check_suites += tests/check_conformance

loader_fixtures = tests/loaders/fixtures.c tests/loaders/fixtures.h src/cli/print.c src/cli/real.c

tests_check_conformance_SOURCES = tests/loaders/conformance.c tests/loaders/kinds.c tests/loaders/kinds.h $(loader_fixtures)
tests_check_conformance_LDADD = $(test_libs)
