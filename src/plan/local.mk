libinternal_la_SOURCES += \
	src/plan/cursor.h \
	src/plan/deal.c src/plan/deal.h \
	src/plan/ending.c src/plan/ending.h \
	src/plan/division.h \
	src/plan/identity.c \
	src/plan/keys.h \
	src/plan/mix_history.c src/plan/mix_history.h \
	src/plan/progress.c src/plan/progress.h \
	src/plan/ranks.c src/plan/ranks.h \
	src/plan/schedule.c src/plan/schedule.h \
	src/plan/selection.h \
	src/plan/share.c src/plan/share.h \
	src/plan/shuffle.c src/plan/shuffle.h \
	src/plan/words.h \
	src/plan/state.h \
	src/plan/state_describe.c \
	src/plan/state_merge.c \
	src/plan/state_parse.c \
	src/plan/state_print.c
