
tests_check_conformance_SOURCES += tests/pictures/kinds.c
