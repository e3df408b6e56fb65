libinternal_la_SOURCES += \
	src/io/braces.c src/io/braces.h \
	src/io/bzip2.c \
	src/io/cache_folder.c src/io/cache_folder.h \
	src/io/claim.c src/io/claim.h \
	src/io/codec.h \
	src/io/data_files.c src/io/data_files.h \
	src/io/descriptor_cache.c src/io/descriptor_cache.h \
	src/io/disk.c src/io/disk.h \
	src/io/disk_prefetch.c src/io/disk_prefetch.h \
	src/io/encoding.c src/io/encoding.h \
	src/io/file.c src/io/file.h \
	src/io/fingerprint.c src/io/fingerprint.h \
	src/io/folder.c src/io/folder.h \
	src/io/frames.c src/io/frames.h \
	src/io/gzip.c \
	src/io/hub_clone.c src/io/hub_clone.h \
	src/io/identity.c src/io/identity.h \
	src/io/index.c src/io/index.h \
	src/io/index_cache.c src/io/index_cache.h \
	src/io/input.c src/io/input.h \
	src/io/lines.c src/io/lines.h \
	src/io/mapped_file.c src/io/mapped_file.h \
	src/io/look_ahead.c src/io/look_ahead.h \
	src/io/named_files.c src/io/named_files.h \
	src/io/names.c src/io/names.h \
	src/io/overlap.c src/io/overlap.h \
	src/io/pipe.c src/io/pipe.h \
	src/io/expected_digest.c src/io/expected_digest.h \
	src/io/range_list.c src/io/range_list.h \
	src/io/remote/aws.h src/io/remote/aws_endpoint.c src/io/remote/aws_keys.c src/io/remote/aws_profile.c \
	src/io/remote/bucket.c src/io/remote/bucket.h \
	src/io/remote/cache.c src/io/remote/cache.h \
	src/io/remote/cache_claims.c \
	src/io/remote/cache_files.c \
	src/io/remote/cache_index.c src/io/remote/cache_index.h \
	src/io/remote/client.c src/io/remote/client.h \
	src/io/remote/curl.h \
	src/io/remote/download.c \
	src/io/remote/engine.c src/io/remote/engine.h \
	src/io/remote/fetch.h \
	src/io/remote/fetch_queue.c src/io/remote/fetch_queue.h \
	src/io/remote/network.c src/io/remote/network.h \
	src/io/remote/scheduler.c src/io/remote/scheduler.h \
	src/io/remote/throttle.h \
	src/io/remote/find.c \
	src/io/remote/get.c src/io/remote/get.h \
	src/io/remote/hub.c src/io/remote/hub.h \
	src/io/remote/hub_settings.c \
	src/io/remote/key_answer.c src/io/remote/key_answer.h \
	src/io/remote/key_request.c src/io/remote/key_request.h \
	src/io/remote/list.c \
	src/io/remote/list_glob.c \
	src/io/remote/memo.c src/io/remote/memo.h \
	src/io/remote/page.c src/io/remote/page.h \
	src/io/remote/pager.c src/io/remote/pager.h \
	src/io/remote/refusal.c src/io/remote/refusal.h \
	src/io/remote/route.c src/io/remote/route.h \
	src/io/remote/listing.c src/io/remote/listing.h \
	src/io/remote/object.c src/io/remote/object.h \
	src/io/remote/prefetch.c \
	src/io/remote/profile.c src/io/remote/profile.h \
	src/io/remote/reader.c \
	src/io/remote/remote.h \
	src/io/remote/renewer.c src/io/remote/renewer.h \
	src/io/remote/request.c \
	src/io/remote/response.c \
	src/io/remote/service.c src/io/remote/service.h \
	src/io/remote/setting_text.h \
	src/io/remote/settings.h \
	src/io/remote/shared_answers.c src/io/remote/shared_answers.h \
	src/io/remote/shared_questions.c src/io/remote/shared_questions.h \
	src/io/remote/sha256.c src/io/remote/sha256.h \
	src/io/remote/sigv4.c src/io/remote/sigv4.h \
	src/io/root.c src/io/root.h \
	src/io/saved_dataset.c src/io/saved_dataset.h \
	src/io/side_files.c src/io/side_files.h \
	src/io/table_log.c src/io/table_log.h \
	src/io/url.c src/io/url.h \
	src/io/xz.c \
	src/io/zstd.c
