check_suites += tests/check_loader_epochs
tests_check_loader_epochs_SOURCES = tests/loader/epochs.c
tests_check_loader_epochs_LDADD = $(test_libs)

check_suites += tests/check_loader_errors
tests_check_loader_errors_SOURCES = tests/loader/errors.c
tests_check_loader_errors_LDADD = $(test_libs)

check_suites += tests/check_loader_iterators
tests_check_loader_iterators_SOURCES = tests/loader/iterators.c
tests_check_loader_iterators_LDADD = $(test_libs)

check_suites += tests/check_loader_memory
tests_check_loader_memory_SOURCES = tests/loader/memory.c
tests_check_loader_memory_LDADD = $(test_libs)

check_suites += tests/check_loader_carry
tests_check_loader_carry_SOURCES = tests/loader/carry.c
tests_check_loader_carry_LDADD = $(test_libs)

check_suites += tests/check_loader_opaque
tests_check_loader_opaque_SOURCES = tests/loader/opaque.c
tests_check_loader_opaque_LDADD = $(test_libs)

check_suites += tests/check_loader_options
tests_check_loader_options_SOURCES = tests/loader/options.c
tests_check_loader_options_LDADD = $(test_libs)

check_suites += tests/check_loader_order
tests_check_loader_order_SOURCES = tests/loader/order.c
tests_check_loader_order_LDADD = $(test_libs)

check_suites += tests/check_loader_prefetch
tests_check_loader_prefetch_SOURCES = tests/loader/prefetch.c
tests_check_loader_prefetch_LDADD = $(test_libs)

check_suites += tests/check_loader_observing
tests_check_loader_observing_SOURCES = tests/loader/observing.c
tests_check_loader_observing_LDADD = $(test_libs)

check_suites += tests/check_loader_property
tests_check_loader_property_SOURCES = tests/loader/property.c
tests_check_loader_property_LDADD = $(test_libs)

check_suites += tests/check_loader_read_ahead
tests_check_loader_read_ahead_SOURCES = tests/loader/read_ahead.c
tests_check_loader_read_ahead_LDADD = $(test_libs)

check_suites += tests/check_loader_resume
tests_check_loader_resume_SOURCES = tests/loader/resume.c
tests_check_loader_resume_LDADD = $(test_libs)

check_suites += tests/check_loader_sampler
tests_check_loader_sampler_SOURCES = tests/loader/sampler.c
tests_check_loader_sampler_LDADD = $(test_libs)

check_suites += tests/check_loader_transform
tests_check_loader_transform_SOURCES = tests/loader/transform.c
tests_check_loader_transform_LDADD = $(test_libs)

check_suites += tests/check_loader_trees
tests_check_loader_trees_SOURCES = tests/loader/trees.c tests/loader/random_job.c tests/loader/random_job.h \
	tests/loader/random_leaf.c tests/loader/random_leaf.h tests/loader/random_tree.c tests/loader/random_tree.h
tests_check_loader_trees_LDADD = $(test_libs)

check_suites += tests/check_loader_waiting
tests_check_loader_waiting_SOURCES = tests/loader/waiting.c
tests_check_loader_waiting_LDADD = $(test_libs)

check_suites += tests/check_loader_wrappers
tests_check_loader_wrappers_SOURCES = tests/loader/wrappers.c
tests_check_loader_wrappers_LDADD = $(test_libs)
