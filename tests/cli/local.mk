check_suites += tests/check_floats
tests_check_floats_SOURCES = tests/cli/floats.c src/cli/float_text.c
tests_check_floats_LDADD = $(test_libs)

TESTS += tests/cli/cat.sh tests/cli/reference.sh tests/cli/softmax.sh tests/cli/tools.sh
EXTRA_DIST += tests/cli/cat.sh tests/cli/reference.sh tests/cli/softmax.sh tests/cli/tools.sh
