#!/usr/bin/env bash
# The DQN example and loaderbench's replay commands, as a user runs them. Nothing here checks how long anything took.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

the_dqn_learns_to_catch() {
    local caught

    mapfile -t caught < <("$BUILD/examples/dqn" | sed -n 's/.* \([0-9]*\)% caught$/\1/p')
    ((${#caught[@]} == 11 && caught[0] <= 30 && caught[10] >= 85)) || fail "the percentages caught are ${caught[*]}"
}

replay_has_a_row_for_each_number_of_pushers() {
    "$BUILD/loaderbench" replay --pushers 0-2 --push-rows 3 --seconds 0.02 --json >out
    jq -e '.results | map([.pushers, .push_rows, .at_most_us > 0]) == [[0, null, true], [1, 3, true], [2, 3, false]]
        and all(.p50_us > 0 and .p99_us >= .p50_us and .private_p50_us > 0) and .[0].pushed_per_s == 0' out
    "$BUILD/loaderbench" replay --pushers 1 --push-rows 1 --capacity 1 --row-bytes 99 --alpha 1 --seconds 0 --json >out
    jq -e '.results | length == 1 and .[0].p50_us > 0 and .[0].met == null' out
    assert_refused 2 alpha "$BUILD/loaderbench" replay --alpha 2
}

replay_soak_finds_nothing_wrong() {
    "$BUILD/loaderbench" replay-soak --rows 400000 --capacity 500 --json >out
    jq -e '.results | length == 4 and all(.torn == 0 and .rows_held == .capacity and .kills + .stops > 0
        and .pushed >= 100000 and .sampled >= 100000)' out
}

run_test the_dqn_learns_to_catch
run_test replay_has_a_row_for_each_number_of_pushers
run_test replay_soak_finds_nothing_wrong
finish
