libinternal_la_SOURCES += src/source/zip.c
