check_suites += tests/check_instruments
tests_check_instruments_SOURCES = tests/bench/instruments.c src/cli/common/console.c \
	bench/report/escape.c bench/rig/child.c bench/rig/consumer.c bench/rig/processes.c bench/rig/synthetic.c \
	bench/rig/timing.c bench/soak/ledger.c
tests_check_instruments_LDADD = $(test_libs)

TESTS += tests/bench/loaderbench.sh tests/bench/transport.sh tests/install.sh
EXTRA_DIST += tests/bench/loaderbench.sh tests/bench/transport.sh tests/install.sh tests/install_user.c
