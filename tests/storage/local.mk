check_suites += tests/check_files

tests_check_files_SOURCES = tests/storage/files.c $(loader_fixtures)
tests_check_files_LDADD = $(test_libs)
