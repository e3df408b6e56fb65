check_suites += tests/check_arrays tests/check_arrays_in_memory

tests_check_arrays_SOURCES = tests/arrays/arrays.c $(loader_fixtures)
tests_check_arrays_LDADD = $(test_libs)

tests_check_arrays_in_memory_SOURCES = tests/arrays/memory.c $(loader_fixtures)
tests_check_arrays_in_memory_LDADD = $(test_libs)

tests_check_conformance_SOURCES += tests/arrays/kinds.c
