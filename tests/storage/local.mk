check_suites += tests/check_cache tests/check_codecs tests/check_engine
check_suites += tests/check_descriptors tests/check_files tests/check_names tests/check_pipes tests/check_stores
check_suites += tests/check_keys tests/check_mounts

tests_check_cache_SOURCES = tests/storage/cache.c $(loader_fixtures)
tests_check_cache_LDADD = $(test_libs)
tests_check_codecs_SOURCES = tests/storage/codecs.c $(loader_fixtures)
tests_check_codecs_LDADD = $(test_libs)
tests_check_descriptors_SOURCES = tests/storage/descriptors.c $(loader_fixtures)
tests_check_descriptors_LDADD = $(test_libs)
tests_check_engine_SOURCES = tests/storage/engine.c $(loader_fixtures)
tests_check_engine_LDADD = $(test_libs)
tests_check_files_SOURCES = tests/storage/files.c $(loader_fixtures)
tests_check_files_LDADD = $(test_libs)
tests_check_keys_SOURCES = tests/storage/keys.c $(loader_fixtures)
tests_check_keys_LDADD = $(test_libs)
tests_check_mounts_SOURCES = tests/storage/mounts.c $(loader_fixtures)
tests_check_mounts_LDADD = $(test_libs)
tests_check_names_SOURCES = tests/storage/names.c $(loader_fixtures)
tests_check_names_LDADD = $(test_libs)
tests_check_pipes_SOURCES = tests/storage/pipes.c $(loader_fixtures)
tests_check_pipes_LDADD = $(test_libs)
tests_check_stores_SOURCES = tests/storage/stores.c $(loader_fixtures)
tests_check_stores_LDADD = $(test_libs)

EXTRA_DIST += tests/python/test_storage_engine.py

check_suites += tests/check_routes
tests_check_routes_SOURCES = tests/storage/routes.c $(loader_fixtures)
tests_check_routes_LDADD = $(test_libs)
EXTRA_DIST += tests/python/storage_hub.py tests/python/storage_routes.py tests/python/test_storage_routes.py

check_PROGRAMS += tests/drive
tests_drive_SOURCES = tests/storage/drive.c
tests_drive_LDADD = libringfeed.la $(XXHASH_LIBS)

EXTRA_DIST += tests/fuzz/stores.c tests/python/storage_data.py \
	tests/python/storage_minio.py tests/python/storage_profiles.py tests/python/storage_server.py tests/python/test_storage.py \
	tests/python/test_storage_cache.py tests/python/test_storage_records.py tests/python/test_storage_s3.py
EXTRA_DIST += tests/python/storage_expiry.py tests/python/storage_keys.py tests/python/storage_minio_server.py
EXTRA_DIST += tests/python/test_storage_opening.py tests/python/storage_opening.py
