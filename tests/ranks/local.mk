check_suites += tests/check_ranks_launcher
tests_check_ranks_launcher_SOURCES = tests/ranks/launcher.c
tests_check_ranks_launcher_LDADD = $(test_libs)

check_suites += tests/check_ranks_resume
tests_check_ranks_resume_SOURCES = tests/ranks/resume.c
tests_check_ranks_resume_LDADD = $(test_libs)

check_suites += tests/check_ranks_scale
tests_check_ranks_scale_SOURCES = tests/ranks/scale.c
tests_check_ranks_scale_LDADD = $(test_libs)

check_suites += tests/check_ranks_steps
tests_check_ranks_steps_SOURCES = tests/ranks/steps.c
tests_check_ranks_steps_LDADD = $(test_libs)

check_suites += tests/check_ranks_listing
tests_check_ranks_listing_SOURCES = tests/ranks/listing.c $(loader_fixtures)
tests_check_ranks_listing_LDADD = $(test_libs)

TESTS += tests/ranks/mpi.sh
EXTRA_DIST += tests/ranks/mpi.sh tests/ranks/loopback tests/python/test_ddp.py tests/fuzz/state.c
