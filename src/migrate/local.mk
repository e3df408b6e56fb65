libinternal_la_SOURCES += \
	src/migrate/cursor_v1.c src/migrate/cursor_v1.h
