
tests_check_conformance_SOURCES += tests/tables/kinds.c
