tests_libsupport_la_SOURCES += tests/support/process.c tests/support/process.h \
	tests/pool/recipe.c tests/pool/recipe.h tests/pool/trial.c tests/pool/trial.h

check_suites += tests/check_pool_chaos
tests_check_pool_chaos_SOURCES = tests/pool/chaos.c
tests_check_pool_chaos_LDADD = $(test_libs)

check_suites += tests/check_pool_crashes
tests_check_pool_crashes_SOURCES = tests/pool/crashes.c
tests_check_pool_crashes_LDADD = $(test_libs)

check_suites += tests/check_pool_cpu_migration
tests_check_pool_cpu_migration_SOURCES = tests/pool/cpu_migration.c
tests_check_pool_cpu_migration_LDADD = $(test_libs)

check_suites += tests/check_pool_diagnosis
tests_check_pool_diagnosis_SOURCES = tests/pool/diagnosis.c
tests_check_pool_diagnosis_LDADD = $(test_libs)

check_suites += tests/check_pool_exec
tests_check_pool_exec_SOURCES = tests/pool/exec.c
tests_check_pool_exec_LDADD = $(test_libs)
EXTRA_tests_check_pool_exec_DEPENDENCIES = tests/check_pool_exec_program$(EXEEXT)

if HAVE_CHECK
check_PROGRAMS += tests/check_pool_exec_program
endif
tests_check_pool_exec_program_SOURCES = tests/pool/exec_program.c
tests_check_pool_exec_program_LDADD = $(test_libs)

check_suites += tests/check_pool_guest
tests_check_pool_guest_SOURCES = tests/pool/guest.c
tests_check_pool_guest_LDADD = $(test_libs)

check_suites += tests/check_pool_inherit
tests_check_pool_inherit_SOURCES = tests/pool/inherit.c
tests_check_pool_inherit_LDADD = $(test_libs)

check_suites += tests/check_pool_limits
tests_check_pool_limits_SOURCES = tests/pool/limits.c
tests_check_pool_limits_LDADD = $(test_libs)

check_suites += tests/check_pool_machine
tests_check_pool_machine_SOURCES = tests/pool/machine.c
tests_check_pool_machine_LDADD = $(test_libs)

check_suites += tests/check_pool_orphans
tests_check_pool_orphans_SOURCES = tests/pool/orphans.c
tests_check_pool_orphans_LDADD = $(test_libs)

check_suites += tests/check_pool_sizing
tests_check_pool_sizing_SOURCES = tests/pool/sizing.c
tests_check_pool_sizing_LDADD = $(test_libs)

check_suites += tests/check_pool_steps
tests_check_pool_steps_SOURCES = tests/pool/steps.c tests/pool/tracer.c tests/pool/tracer.h
tests_check_pool_steps_LDADD = $(test_libs)

check_suites += tests/check_pool_stuck
tests_check_pool_stuck_SOURCES = tests/pool/stuck.c
tests_check_pool_stuck_LDADD = $(test_libs)

check_suites += tests/check_pool_tuning
tests_check_pool_tuning_SOURCES = tests/pool/tuning.c
tests_check_pool_tuning_LDADD = $(test_libs)
