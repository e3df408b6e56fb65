TESTS += tests/model/blocks.sh tests/model/ring.sh
EXTRA_DIST += tests/model/blocks.pml tests/model/blocks.sh tests/model/ring.pml tests/model/ring.sh
