libinternal_la_SOURCES += \
	src/ipc/futex_wait.c src/ipc/futex_wait.h \
	src/ipc/buffer.c src/ipc/buffer.h \
	src/ipc/ring.h \
	src/ipc/segment.c src/ipc/segment.h \
	src/ipc/free_list.h \
	src/ipc/spin.h \
	src/ipc/word.h
