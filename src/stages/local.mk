libinternal_la_SOURCES += src/stages/stages.c src/stages/stages.h
libinternal_la_SOURCES += src/stages/select.c src/stages/select.h
libinternal_la_SOURCES += src/stages/pad.c
libinternal_la_SOURCES += src/stages/filter/condition.c src/stages/filter/condition.h src/stages/filter/stage.c \
	src/stages/filter/value_set.c src/stages/filter/value_set.h
libinternal_la_SOURCES += src/stages/read_files/pattern.c src/stages/read_files/pattern.h src/stages/read_files/stage.c
libinternal_la_SOURCES += src/stages/values.c src/stages/values.h

libinternal_la_SOURCES += \
	src/stages/documents/documents.c src/stages/documents/documents.h \
	src/stages/documents/grouping.c src/stages/documents/grouping.h \
	src/stages/documents/ids.c src/stages/documents/ids.h \
	src/stages/documents/packing.c \
	src/stages/documents/plan.c \
	src/stages/documents/pool.c src/stages/documents/pool.h \
	src/stages/documents/regroup.c

include src/stages/audio/local.mk
include src/stages/image/local.mk
