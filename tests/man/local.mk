TESTS += tests/man/pages.sh
EXTRA_DIST += tests/man/pages.sh tests/man/declared.awk tests/man/documented.awk
