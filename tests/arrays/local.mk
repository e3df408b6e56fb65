check_suites += tests/check_arrays tests/check_arrays_in_memory tests/check_cold_arrays tests/check_documents tests/check_tokens

array_fixtures = tests/arrays/files.c tests/arrays/files.h

tests_check_arrays_SOURCES = tests/arrays/arrays.c $(array_fixtures) $(loader_fixtures)
tests_check_arrays_LDADD = $(test_libs)

tests_check_arrays_in_memory_SOURCES = tests/arrays/memory.c $(loader_fixtures)
tests_check_arrays_in_memory_LDADD = $(test_libs)

tests_check_cold_arrays_SOURCES = tests/arrays/cold.c $(array_fixtures) $(loader_fixtures)
tests_check_cold_arrays_LDADD = $(test_libs)

tests_check_documents_SOURCES = tests/arrays/documents.c $(loader_fixtures)
tests_check_documents_LDADD = $(test_libs)

tests_check_tokens_SOURCES = tests/arrays/tokens.c $(array_fixtures) $(loader_fixtures) $(seekable_fixtures)
tests_check_tokens_LDADD = $(test_libs)

tests_check_conformance_SOURCES += tests/arrays/kinds.c $(array_fixtures)

EXTRA_DIST += tests/fuzz/arrays.c tests/python/test_storage_arrays.py
