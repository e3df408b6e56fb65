libinternal_la_SOURCES += \
	src/pool/assemble.c \
	src/pool/batch.h \
	src/pool/collate.c \
	src/pool/control_block.c src/pool/control_block.h \
	src/pool/cpu_migration.c src/pool/cpu_migration.h \
	src/pool/death.c src/pool/death.h \
	src/pool/inherit.c src/pool/inherit.h \
	src/pool/lookahead.c src/pool/lookahead.h \
	src/pool/process_tree.c src/pool/process_tree.h \
	src/pool/read.c \
	src/pool/rebuilt.c \
	src/pool/request.h \
	src/pool/server.c src/pool/server.h \
	src/pool/sizing.c src/pool/sizing.h \
	src/pool/supervisor.c src/pool/supervisor.h \
	src/pool/tuner.c src/pool/tuner.h \
	src/pool/worker.c src/pool/worker.h \
	src/pool/worker_pool.c src/pool/worker_pool.h
