check_suites += tests/check_arrow tests/check_categories tests/check_columns tests/check_csv

arrow_fixtures = tests/tables/streams.c tests/tables/streams.h

tests_check_arrow_SOURCES = tests/tables/arrow.c tests/tables/rows.h $(arrow_fixtures) $(loader_fixtures)
tests_check_arrow_LDADD = $(test_libs)

tests_check_categories_SOURCES = tests/tables/categories.c tests/tables/rows.h $(loader_fixtures)
tests_check_categories_LDADD = $(test_libs)

tests_check_columns_SOURCES = tests/tables/columns.c tests/tables/rows.h $(array_fixtures) $(arrow_fixtures) \
	$(picture_samples) $(loader_fixtures)
tests_check_columns_LDADD = $(test_libs)

tests_check_csv_SOURCES = tests/tables/csv.c tests/tables/rows.h $(loader_fixtures)
tests_check_csv_LDADD = $(test_libs)

check_suites += tests/check_csv_late
tests_check_csv_late_SOURCES = tests/tables/csv_late.c tests/tables/rows.h $(loader_fixtures)
tests_check_csv_late_LDADD = $(test_libs)

EXTRA_DIST += tests/fuzz/iso8601.c tests/python/test_table_types.py

tests_check_conformance_SOURCES += tests/tables/kinds.c $(arrow_fixtures)

EXTRA_DIST += tests/fuzz/csv.c tests/python/test_arrow.py tests/python/test_arrow_schemas.py tests/python/test_columns.py tests/python/test_csv.py \
	tests/python/test_parquet.py tests/python/test_parquet_memory.py tests/python/test_parquet_readers.py
EXTRA_DIST += tests/tables/parquet tests/fuzz/footer.c tests/fuzz/ipc.c
EXTRA_DIST += tests/python/tables_behind_urls.py tests/python/test_cold_tables.py tests/python/test_packed_tables.py \
	tests/python/test_storage_tables.py

check_suites += tests/check_plugin
tests_check_plugin_SOURCES = tests/tables/plugin.c tests/tables/whole_table.h
tests_check_plugin_LDADD = $(test_libs)
EXTRA_DIST += tests/fuzz/plugin.c tests/python/test_plugin.py
