libinternal_la_SOURCES += loaders/picture/open.c
libinternal_la_SOURCES += loaders/picture/stage.c
