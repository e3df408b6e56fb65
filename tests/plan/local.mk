check_suites += tests/check_plan_golden
tests_check_plan_golden_SOURCES = tests/plan/golden.c
tests_check_plan_golden_LDADD = $(test_libs)

check_suites += tests/check_plan_shuffle
tests_check_plan_shuffle_SOURCES = tests/plan/shuffle.c
tests_check_plan_shuffle_LDADD = $(test_libs)

check_suites += tests/check_plan_state
tests_check_plan_state_SOURCES = tests/plan/state.c
tests_check_plan_state_LDADD = $(test_libs)
