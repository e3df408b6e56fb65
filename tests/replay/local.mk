check_suites += tests/check_replay
tests_check_replay_SOURCES = tests/replay/cases.h tests/replay/cases.c tests/replay/episodes.c tests/replay/priorities.c \
	tests/replay/races.c tests/replay/rows.c tests/replay/saving.c tests/replay/sharing.c tests/replay/stepping.c \
	tests/replay/transitions.c tests/pool/tracer.c
tests_check_replay_LDADD = $(test_libs)

TESTS += tests/replay/model.sh tests/replay/programs.sh
EXTRA_DIST += tests/replay/model.sh tests/replay/programs.sh tests/replay/swap.pml tests/replay/tree.pml \
	tests/replay/links.pml tests/fuzz/replay.c
