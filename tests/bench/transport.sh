#!/usr/bin/env bash
# loaderbench transport as a user runs it. Nothing here depends on how long anything took.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

PATH=$BUILD:$PATH
quick=(loaderbench transport --seconds 0.001 --repeats 1 --large-bytes 2000001 --pause-ms 0.1)

# assert_rows FILTER EXPECTED
assert_rows() {
    assert_equal "$(jq --compact-output ".results | $1" out)" "$2"
}

# Each message is checked as it is read, so a run that ends well has carried them all intact.
every_transport_carries_every_size() {
    "${quick[@]}" --checks round-trip,flow --sizes 1,1100001 --json >out
    assert_rows 'group_by([.check, .bytes]) | map(map(.transport)) | [length, unique]' \
        '[4,[["bare","spin","auto","block","pipe","unix","tcp"]]]'
    assert_rows 'all(.per_s > 0 and (.per_s * .bytes / .mb_per_s / 1e6 - 1 | fabs) < 1e-5)' true
    assert_rows 'all(if .check == "flow" then .p50_us == null else 0 < .p50_us and .p50_us <= .p99_us end)' true
}

small_messages_and_stops_get_through_behind_large_ones() {
    "${quick[@]}" --checks behind,stop --transports bare,auto,pipe --json >out
    assert_rows 'map("\(.check) \(.transport) \(.workers)")' \
        '["behind auto 1","behind auto 2","behind pipe 1","behind pipe 2","stop auto 1","stop pipe 1"]'
    assert_rows 'all(.bytes == 2000001 and .p50_us > 0.01)' true
}

auto_is_judged_by_the_figures_beside_it() {
    "${quick[@]}" --checks round-trip,paused,idle,crowd-trip,crowd-flow --transports spin,auto,pipe --sizes 1 --json >out
    assert_rows 'map(select(.at_most) | [.transport, .workers, .against, .at_most])' \
        '[["auto",1,"spin",2],["auto",1,"pipe",1],["auto",1,"1% of a core",1],["auto",16,"1 worker",2],["auto",16,"1 worker",2]]'
    assert_rows 'all(.met == if .at_most then .ratio <= .at_most else null end)' true
    assert_rows '.[1].ratio * .[0].p50_us / .[1].p50_us - 1 | fabs < 1e-5' true
    assert_rows '.[4].ratio * .[5].p50_us / .[4].p50_us - 1 | fabs < 1e-5' true
    assert_rows '.[-1].ratio * .[-1].per_s / .[-2].per_s - 1 | fabs < 1e-5' true
}

table_has_no_verdict_without_the_rival() {
    "${quick[@]}" --checks paused --transports auto | awk '{ print $1, $2, $NF }' >out
    printf '%s\n' 'check transport met' 'paused auto -' | diff - out
}

mistakes_name_the_flag() {
    assert_refused 2 '--sizes takes bytes' loaderbench transport --sizes 0
    assert_refused 1 '--apart needs two CPUs' taskset --cpu-list "$(awk -F'[\t,-]' '/^Cpus_allowed_list/ { print $2 }' \
        /proc/self/status)" "${quick[@]}" --apart --transports pipe
    assert_refused 2 '--transports takes bare, spin' loaderbench transport --transports udp
}

run_test every_transport_carries_every_size
run_test small_messages_and_stops_get_through_behind_large_ones
run_test auto_is_judged_by_the_figures_beside_it
run_test table_has_no_verdict_without_the_rival
run_test mistakes_name_the_flag
finish
