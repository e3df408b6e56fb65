EXTRA_DIST += tests/fuzz/harness.h tests/fuzz/run
