check_suites += tests/check_jsonl

tests_check_jsonl_SOURCES = tests/jsonl/jsonl.c $(loader_fixtures)
tests_check_jsonl_LDADD = $(test_libs)

tests_check_conformance_SOURCES += tests/jsonl/kinds.c
