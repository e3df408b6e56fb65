libinternal_la_SOURCES += loaders/webdataset/open.c
