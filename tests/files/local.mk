check_suites += tests/check_read_files
tests_check_read_files_SOURCES = tests/files/read_files.c tests/stages/applying.h $(loader_fixtures)
tests_check_read_files_LDADD = $(test_libs)
