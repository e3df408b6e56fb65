check_suites += tests/check_stored
tests_check_stored_SOURCES = tests/stored/stored.c $(loader_fixtures)
tests_check_stored_LDADD = $(test_libs)

EXTRA_DIST += tests/stored/0.1
