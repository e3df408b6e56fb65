check_suites += tests/check_reals
tests_check_reals_SOURCES = tests/cli/reals.c src/cli/real.c
tests_check_reals_LDADD = $(test_libs)

TESTS += tests/cli/cat.sh tests/cli/reference.sh tests/cli/softmax.sh tests/cli/tools.sh
EXTRA_DIST += tests/cli/cat.sh tests/cli/reference.sh tests/cli/softmax.sh tests/cli/tools.sh
