check_suites += tests/check_batch_fields
tests_check_batch_fields_SOURCES = tests/batch/fields.c
tests_check_batch_fields_LDADD = $(test_libs)

check_suites += tests/check_batch_misuse
tests_check_batch_misuse_SOURCES = tests/batch/misuse.c
tests_check_batch_misuse_LDADD = $(test_libs)
