TESTS += tests/model/ring.sh
EXTRA_DIST += tests/model/ring.pml tests/model/ring.sh
