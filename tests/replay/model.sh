#!/usr/bin/env bash
# Has spin visit every state of the replay buffer's models, and checks that it finds the fault in each broken variant.
# By hand: SOURCE=$PWD bash tests/replay/model.sh
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

# expect PATTERN MODEL NAME[=VALUE]...
expect() {
    local names=("${@:3}")

    spin "${names[@]/#/-D}" -a "$SOURCE/tests/replay/$2.pml"
    # shellcheck disable=SC2086 # CC may have arguments
    ${CC:-cc} -w -DSAFETY -DMEMLIM=2048 -o pan pan.c
    ./pan -n -w22 >report
    grep -q "$1" report || fail "${*:2}: expected '$1': $(<report)"
    [[ $1 != "$sound" ]] || ! grep -qE 'Search not completed|depth too small' report || fail "${*:2}: $(<report)"
    echo "${*:2}: $(grep 'states, stored' report)"
}

sound='errors: 0$'
caught='^pan:1: assertion violated'

no_row_is_torn_and_no_cell_lost_with_deaths_at_any_step() {
    expect "$sound" swap CAPACITY=1 ROWS=3 DEATHS=2
    expect "$sound" swap CAPACITY=2 ROWS=4 DEATHS=1
}

sums_are_true_whoever_stops() {
    expect "$sound" tree UPDATES=2
}

a_transition_is_whole_if_its_oldest_row_stands() {
    expect "$sound" links ROWS=11
}

each_missing_safeguard_is_caught() {
    for fault in KEEPER_FIRST LOOK_AT_SLOTS SECOND_LOOK; do
        expect "$caught" swap CAPACITY=1 ROWS=3 DEATHS=2 "BREAK_$fault"
    done
    for fault in TAG SECOND_TRY MARK; do
        expect "$caught" tree UPDATES=2 "BREAK_$fault"
    done
    for fault in LOOK_AT_EACH_LINK SUCCESSORS_LAP LOOK_AT_OLDEST; do
        expect "$caught" links ROWS=11 "BREAK_$fault"
    done
}

command -v spin >/dev/null || fail "the model needs spin: install the package spin"
run_test no_row_is_torn_and_no_cell_lost_with_deaths_at_any_step
run_test sums_are_true_whoever_stops
run_test a_transition_is_whole_if_its_oldest_row_stands
run_test each_missing_safeguard_is_caught
finish
