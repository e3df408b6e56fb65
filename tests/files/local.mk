check_suites += tests/check_read_files
tests_check_read_files_SOURCES = tests/files/read_files.c tests/stages/applying.h $(loader_fixtures)
tests_check_read_files_LDADD = $(test_libs)

check_suites += tests/check_folders
tests_check_folders_SOURCES = tests/files/folders.c tests/files/tree.h tests/stages/applying.h $(loader_fixtures)
tests_check_folders_LDADD = $(test_libs)

check_suites += tests/check_metadata
tests_check_metadata_SOURCES = tests/files/metadata.c tests/files/tree.h tests/stages/applying.h $(loader_fixtures)
tests_check_metadata_LDADD = $(test_libs)
