#!/usr/bin/env bash
# Has spin visit every state of blocks.pml, and checks that it finds the fault in each broken variant.
# By hand: SOURCE=$PWD bash tests/model/blocks.sh
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

# search NAME[=VALUE]...: leaves spin's report in the file "report".
search() {
    spin "${@/#/-D}" -a "$SOURCE/tests/model/blocks.pml"
    # shellcheck disable=SC2086 # CC may have arguments
    ${CC:-cc} -w -DSAFETY -DNOREDUCE -DMEMLIM=2048 -o pan pan.c
    ./pan -n -w22 >report
}

assert_sound() {
    search "$@"
    grep -q 'errors: 0$' report || fail "$*: $(<report)"
    ! grep -qE 'Search not completed|depth too small' report || fail "$*: $(<report)"
    echo "$*: $(grep 'states, stored' report)"
}

# assert_caught PART-OF-THE-ASSERTION NAME[=VALUE]...
assert_caught() {
    search "${@:2}"
    grep -q "^pan:1: assertion violated.*$1" report || fail "${*:2}: expected '$1': $(<report)"
}

no_row_is_stale_through_a_death_and_a_jump() {
    assert_sound ROWS=2 DEATHS=1 JUMPS=1
}

no_row_is_stale_where_a_block_feeds_two_batches() {
    assert_sound ROWS=4 DEATHS=1 JUMPS=0
}

stale_rows_and_second_writers_are_caught() {
    assert_caught offsets BREAK_COUNT_OF_USERS JUMPS=0
    assert_caught offsets BREAK_WAIT_FOR_READER ROWS=2
    assert_caught offsets BREAK_WHOLE_BLOCK JUMPS=0
    assert_caught given BREAK_WAIT_FOR_WRITER ROWS=2
}

a_block_that_keeps_its_slot_is_caught() {
    assert_caught 'delivered==end' BREAK_EARLY_VACATING DEATHS=0 JUMPS=0
}

command -v spin >/dev/null || fail "the model needs spin: install the package spin"
run_test no_row_is_stale_through_a_death_and_a_jump
run_test no_row_is_stale_where_a_block_feeds_two_batches
run_test stale_rows_and_second_writers_are_caught
run_test a_block_that_keeps_its_slot_is_caught
finish
