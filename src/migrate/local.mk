libinternal_la_SOURCES += \
	src/migrate/cursor_v1.c src/migrate/cursor_v1.h \
	src/migrate/state_v1.c src/migrate/state_v1.h
