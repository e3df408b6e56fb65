check_suites += tests/check_plan_shuffle
tests_check_plan_shuffle_SOURCES = tests/plan/shuffle.c
tests_check_plan_shuffle_LDADD = $(test_libs)
