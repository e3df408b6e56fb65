#!/usr/bin/env bash
# Has spin visit every state of ring.pml, and checks that it finds the fault in each broken variant.
# By hand: SOURCE=$PWD bash tests/model/ring.sh
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

# search OPTIMISATION NAME[=VALUE]...: leaves spin's report in the file "report".
search() {
    local names=("${@:2}")

    spin "${names[@]/#/-D}" -a "$SOURCE/tests/model/ring.pml"
    # shellcheck disable=SC2086 # CC may have arguments
    ${CC:-cc} -w "$1" -DSAFETY -DMEMLIM=2048 -o pan pan.c
    ./pan -n -w24 >report
}

assert_sound() {
    search -O1 "$@"
    grep -q 'errors: 0$' report || fail "$*: $(<report)"
    ! grep -qE 'Search not completed|depth too small' report || fail "$*: $(<report)"
    echo "$*: $(grep 'states, stored' report)"
}

# assert_caught VERDICT NAME[=VALUE]...
assert_caught() {
    search -O0 "${@:2}"
    grep -q "^pan:1: $1" report || fail "${*:2}: expected '$1': $(<report)"
}

protocol_holds_over_several_laps() {
    assert_sound JOBS=5 DEATHS=0 ABANDONS=1
}

protocol_holds_with_a_death_at_any_step() {
    assert_sound JOBS=3 DEATHS=1 ABANDONS=1
}

protocol_holds_with_a_death_during_the_repair_of_another() {
    assert_sound JOBS=2 DEATHS=2 ABANDONS=0
}

lost_wakes_and_lost_requests_are_caught() {
    assert_caught 'invalid end state' BREAK_WORKERS_LAST_LOOK DEATHS=0
    assert_caught 'invalid end state' BREAK_CONSUMERS_LAST_LOOK DEATHS=0
    assert_caught 'invalid end state' BREAK_RETURN_OF_CLAIMS
    assert_caught 'invalid end state' BREAK_RING_AFTER_DEATH
    assert_caught 'invalid end state' BREAK_LAPPING ABANDONS=0
}

second_writers_and_wrong_results_are_caught() {
    assert_caught 'assertion violated' BREAK_COMPARE_AND_SWAP DEATHS=0
    assert_caught 'assertion violated' BREAK_RESULT_BEFORE_DONE DEATHS=0
    assert_caught 'assertion violated' BREAK_WAIT_FOR_ABANDONED
    assert_caught 'assertion violated' BREAK_OWNER_CHECK
}

command -v spin >/dev/null || fail "the model needs spin: install the package spin"
run_test protocol_holds_over_several_laps
run_test protocol_holds_with_a_death_at_any_step
run_test protocol_holds_with_a_death_during_the_repair_of_another
run_test lost_wakes_and_lost_requests_are_caught
run_test second_writers_and_wrong_results_are_caught
finish
