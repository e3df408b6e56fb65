libinternal_la_SOURCES += \
	src/tasks/bucket_reader.c src/tasks/bucket_reader.h \
	src/tasks/buckets.c src/tasks/buckets.h \
	src/tasks/digest.c \
	src/tasks/media.c src/tasks/media.h \
	src/tasks/pack.c \
	src/tasks/place.c \
	src/tasks/shards.c src/tasks/shards.h \
	src/tasks/shuffle.c src/tasks/shuffle.h \
	src/tasks/snapshot.c src/tasks/snapshot.h \
	src/tasks/range.c \
	src/tasks/scan.c \
	src/tasks/task.c src/tasks/task.h \
	src/tasks/verify.c
