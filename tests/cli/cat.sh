#!/usr/bin/env bash
# ringfeed cat as a user runs it.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

PATH=$BUILD:$PATH

# records KEY FIRST LAST
records() {
    seq --format="{\"$1\":%.0f}" "$2" "$3"
}

# The bytes 1 to 5, as IDX.
make_idx() {
    printf '\0\0\10\1\0\0\0\5\1\2\3\4\5' >"$1"
}

files_print_in_order_whatever_the_workers() {
    records id 1 3000 >b.jsonl
    records id 3001 4000 | gzip >a.jsonl.gz
    for workers in 0 1 3 auto; do
        ringfeed cat b.jsonl a.jsonl.gz --workers "$workers" | cmp - <(records id 1 4000)
    done
    ringfeed cat --limit 70 b.jsonl | cmp - <(records id 1 70)
    assert_equal "$(ringfeed cat --limit 0 b.jsonl)" ""
}

seed_and_epoch_choose_the_shuffle_and_workers_do_not() {
    records id 1 500 >a.jsonl
    ringfeed cat a.jsonl --shuffle --workers 0 >first
    ringfeed cat a.jsonl --shuffle --workers 3 | cmp - first
    ringfeed cat a.jsonl --shuffle --seed 1 >seed
    ringfeed cat a.jsonl --shuffle --epoch 1 >epoch
    ringfeed cat a.jsonl --shuffle --shards 2 >shards
    ringfeed cat a.jsonl --shards 2 | cmp - a.jsonl
    assert_equal "$(cksum a.jsonl first seed epoch shards | cut -d' ' -f1 | sort -u | wc -l)" 5
    for output in first seed epoch shards; do
        sort "$output" | cmp - <(sort a.jsonl)
    done
}

ranks_print_each_sample_once_and_no_padding() {
    make_idx a
    for rank in 0 1 2; do
        ringfeed cat a --rank "$rank" --world-size 3 --batch-size 2
    done | sort | cmp - <(records data 1 5)
}

named_data_is_zipped_but_a_path_may_hold_an_equals_sign() {
    mkdir year=2024
    make_idx year=2024/a
    assert_equal "$(ringfeed cat x=year=2024/a y=year=2024 --limit 1)" '{"x":1,"y":1}'
    ringfeed cat year=2024 | cmp - <(records data 1 5)
    ringfeed cat 'year=*/a' | cmp - <(records data 1 5)
    assert_refused 2 "name all or none" ringfeed cat x=year=2024/a year=2024/a
}

data_of_several_formats_is_read_one_after_another() {
    records id 1 300 >a.jsonl
    records id 301 400 | ringfeed pack - --to pack >said 2>&1
    ringfeed cat a.jsonl pack | cmp - <(records id 1 400)
    ringfeed snapshot a.jsonl >said 2>&1
    ringfeed cat _manifest.json pack/_manifest.json | cmp - <(records id 1 400)
    assert_refused 1 "name it or them, not both" ringfeed cat pack/*
    assert_refused 1 "gone: No such file" ringfeed cat a.jsonl gone
}

quotes_lost_to_the_shell_are_explained() {
    printf 'a,b\n1,2\n3,4\n' >a.csv
    for option in 'fields=[a,b]' 'stack=[a,b]' 'types={a:int8}'; do
        assert_refused 2 "as in -o '${option%%=*}=...'" ringfeed cat a.csv -o "$option"
    done
    assert_equal "$(ringfeed cat a.csv -o 'skip_prefix=[a' --limit 1)" '{"a":1,"b":2}'
    assert_refused 2 "must be a list" ringfeed cat a.csv -o 'skip_prefix=[a' -o fields=1
    [[ $(<refused.err) != *"not JSON"* ]]
}

the_launcher_gives_the_rank() {
    records id 1 500 >a.jsonl
    RANK=1 WORLD_SIZE=3 ringfeed cat a.jsonl --world-size auto | cmp - <(ringfeed cat a.jsonl --rank 1 --world-size 3)
    assert_refused 2 "leave out --rank" ringfeed cat a.jsonl --world-size auto --rank 0
}

options_are_json_or_else_strings() {
    printf '%s\n' '{"a": 1, "b": {"c d": [1, "e f"]}, "g\n\"": "\u001b"}' >a
    assert_equal "$(ringfeed cat a -o format=jsonl -o 'fields=["b","a"]')" '{"b":{"c d":[1,"e f"]},"a":1}'
    assert_equal "$(ringfeed cat a -o 'fields=["a"]' -o 'fields=["g\n\""]')" '{"g\n\"":"\u001b"}'
}

an_option_keeps_its_digits_and_bytes_may_have_a_unit() {
    printf '{"a":"%02000d"}\n' 0 >a
    assert_refused 2 "whole number" ringfeed cat a -o max_depth=1.0000000000000002
    assert_refused 1 " 1536 " ringfeed cat a -o max_record_bytes=1.5K
    ringfeed cat a -o max_record_bytes=2KiB | cmp - a
}

flags_stand_anywhere_and_numbers_have_one_syntax() {
    records id 1 1500 | tee -- --limit >a
    POSIXLY_CORRECT=1 ringfeed cat a --limit=1.2e3 -oformat=jsonl | cmp - <(records id 1 1200)
    ringfeed cat --limit 2 -- --limit | cmp - <(records id 1 2)

    # No double tells these two apart.
    ringfeed cat a --shuffle --seed 18446744073709551615 >last
    ringfeed cat a --shuffle --seed 18446744073709551614 | cmp --quiet - last && fail "the seed was rounded"
    for value in 18446744073709551616 1e19 1.5 +1 ' 1' 0x10 inf nan 1K 1e; do
        assert_refused 2 "--seed takes a whole number from 0 to 18446744073709551615, not \"$value\"" \
            ringfeed cat a --seed "$value"
    done
    assert_refused 2 "no option --lim" ringfeed cat a --lim 1
    assert_refused 2 "no option --o" ringfeed cat a --o mode=map
    assert_refused 2 "no option -limit" ringfeed cat a -limit 1
    assert_refused 2 "--to needs a value" ringfeed pack a --to --replace
}

a_bad_record_fails_or_is_listed() {
    { records id 1 2 && seq --format='bad %g' 150 && records id 3 4; } >a.jsonl
    assert_refused 1 "a.jsonl: line 3: " ringfeed cat a.jsonl
    ringfeed cat a.jsonl --on-error skip 2>skipped | cmp - <(records id 1 4)
    assert_equal "$(grep -c '^ringfeed: skipped: a.jsonl: line ' skipped)" 150
}

max_skipped_bounds_the_skipping_and_zero_skips_none() {
    { records id 1 2 && seq --format='bad %g' 3; } >a.jsonl
    assert_refused 1 "a.jsonl: line 3: " ringfeed cat a.jsonl --on-error skip --max-skipped 0
    assert_refused 1 "more bad samples than" ringfeed cat a.jsonl --on-error skip --max-skipped 2
    ringfeed cat a.jsonl --on-error skip --max-skipped 3 2>skipped | cmp - <(records id 1 2)
}

shuffle_memory_takes_a_size() {
    records id 1 5000 >a.jsonl
    ringfeed cat a.jsonl --shuffle --shuffle-memory 1M | sort | cmp - <(sort a.jsonl)
    assert_refused 2 "--shuffle-memory takes" ringfeed cat a.jsonl --shuffle --shuffle-memory 0
}

a_cut_file_fails_even_when_skipping() {
    records id 1 1000 | gzip | head --bytes=-4 >a.gz
    assert_refused 1 "cut short" ringfeed cat a.gz --on-error skip --batch-size 2000
}

a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    local status=0

    records id 1 100000 >a.jsonl
    ringfeed cat a.jsonl 2>said | head --lines=1 >first
    assert_equal "$(cat said first)" '{"id":1}'
    for limit in 1 100000; do
        ringfeed cat a.jsonl --limit "$limit" >/dev/full 2>said || status=$?
        assert_equal "$status $(<said)" "1 ringfeed: cannot write the output: No space left on device"
        status=0
    done
}

misuse_exits_2_and_failure_1() {
    make_idx a
    assert_refused 2 "Usage:" ringfeed
    assert_refused 2 "no command \`dog\`" ringfeed dog
    assert_refused 2 "name the data" ringfeed cat
    assert_refused 2 "no option --colour" ringfeed cat a --colour
    assert_refused 2 "--limit needs a value" ringfeed cat a --limit
    assert_refused 2 "--shuffle takes no value" ringfeed cat a --shuffle=1
    assert_refused 2 "--batch-size takes a whole number" ringfeed cat a --batch-size 0
    assert_refused 2 "--seed takes a whole number" ringfeed cat a --seed -1
    assert_refused 2 "fail or skip" ringfeed cat a --on-error ignore
    assert_refused 2 "--world-size" ringfeed cat a --rank 1
    assert_refused 2 "KEY=VALUE" ringfeed cat a -o pad
    assert_refused 2 "its options are: format, mode" ringfeed cat a -o pad=true
    assert_refused 1 "gone: No such file" ringfeed cat gone
}

help_shows_examples_and_version_the_version() {
    ringfeed --help >general
    ringfeed cat --batch-size 7 --colour --help >own
    grep -q Examples: general
    grep -q -- '--batch-size N .*(default 64)' own
    assert_equal "$(ringfeed --version)" "ringfeed $(sed -n 's/^#define RF_VERSION "\(.*\)"/\1/p' "$SOURCE/include/ringfeed.h")"
}

run_test files_print_in_order_whatever_the_workers
run_test seed_and_epoch_choose_the_shuffle_and_workers_do_not
run_test ranks_print_each_sample_once_and_no_padding
run_test named_data_is_zipped_but_a_path_may_hold_an_equals_sign
run_test data_of_several_formats_is_read_one_after_another
run_test quotes_lost_to_the_shell_are_explained
run_test the_launcher_gives_the_rank
run_test options_are_json_or_else_strings
run_test an_option_keeps_its_digits_and_bytes_may_have_a_unit
run_test flags_stand_anywhere_and_numbers_have_one_syntax
run_test a_bad_record_fails_or_is_listed
run_test max_skipped_bounds_the_skipping_and_zero_skips_none
run_test shuffle_memory_takes_a_size
run_test a_cut_file_fails_even_when_skipping
run_test a_closed_pipe_is_quiet_and_a_full_disk_is_not
run_test misuse_exits_2_and_failure_1
run_test help_shows_examples_and_version_the_version
finish
