check_suites += tests/check_instruments
tests_check_instruments_SOURCES = tests/bench/instruments.c bench/child.c \
	bench/console.c bench/consumer.c bench/escape.c bench/ledger.c bench/processes.c \
	bench/synthetic.c bench/timing.c
tests_check_instruments_LDADD = $(test_libs)

TESTS += tests/bench/loaderbench.sh tests/bench/transport.sh tests/install.sh
EXTRA_DIST += tests/bench/loaderbench.sh tests/bench/transport.sh tests/install.sh tests/install_user.c
