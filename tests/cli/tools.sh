#!/usr/bin/env bash
# ringfeed inspect, pack, snapshot and verify as a user runs them.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

PATH=$BUILD:$PATH

# records FIRST LAST
records() {
    seq --format='{"id":%.0f}' "$1" "$2"
}

# assert_shows FILE LINE...
assert_shows() {
    for line in "${@:2}"; do
        grep --quiet --fixed-strings --line-regexp -- "$line" "$1" || fail "no line '$line' in: $(<"$1")"
    done
}

inspect_says_what_the_data_is_and_what_would_split_it() {
    printf '{"id":%d,"tags":[1,2],"text":"%0200d"}\n' 1 0 2 0 3 0 4 0 | gzip >a.gz
    ringfeed inspect a.gz >said
    assert_shows said 'format       jsonl' 'compression  gzip' 'samples      4, counted by reading' 'parts        1' \
        "workers      1 can read it; \`ringfeed pack\` would split it" '  tags       int64[?], nullable' \
        'sample 2' '  id         3' "  text       \"$(printf %071d 0)..."
    assert_equal "$(grep -c '^sample ' said)" 3

    ringfeed inspect "$(ringfeed pack a.gz --to pack 2>said)" -o mode=map --limit 0 >said
    assert_shows said 'format       packed, by a manifest' 'samples      4' 'mode         map' 'workers      any number'

    { records 1 5 && echo oops; } | tee b | ringfeed inspect - >said
    assert_shows said 'samples      not known' 'mode         iterable, once' '  id         1'
    ringfeed inspect b >said
    assert_shows said "samples      5, counted by reading, and 1 fault that \`ringfeed verify\` lists"
}

an_export_is_packed_from_a_pipe_in_its_order() {
    for workers in 0 3; do
        records 1 100000 | gzip -1 | ringfeed pack - --to "pack$workers" --workers "$workers" --shard-bytes 20K >path 2>said
        assert_equal "$(cat path said)" "pack$workers/_manifest.json"$'\n''ringfeed: packed 100000 samples, and skipped 0'
        ringfeed cat "$(<path)" | cmp - <(records 1 100000)
    done
    cmp pack0/000002.rf.zst pack3/000002.rf.zst
    zstd --test --quiet pack0/*.zst
    assert_refused 1 "cannot come through a pipe" ringfeed cat <(cat pack0/000000.rf.zst)
    assert_refused 1 "\`ringfeed pack\` saves it" ringfeed snapshot <(records 1 5)
}

a_shuffled_pack_is_the_same_from_a_pipe_and_from_a_file() {
    records 1 100000 >a.jsonl
    ringfeed pack a.jsonl --to file --shuffle --seed 7 --workers 3 >path 2>said
    gzip -1 <a.jsonl | ringfeed pack - --to pipe --shuffle --seed 7 --shuffle-memory 10K --workers 1 >path 2>said
    assert_equal "$(<said)" 'ringfeed: packed 100000 samples, and skipped 0'
    cmp file/000000.rf.zst pipe/000000.rf.zst
    ringfeed cat pipe >shuffled
    cmp --quiet shuffled a.jsonl && fail "the order is the file's"
    sort shuffled | cmp - <(sort a.jsonl)
    assert_refused 2 "go with --shuffle" ringfeed pack a.jsonl --to other --seed 0
}

pack_replaces_only_when_asked_and_skips_only_when_asked() {
    { records 1 5 && echo oops; } >a.jsonl
    assert_refused 1 "a.jsonl: line 6" ringfeed pack a.jsonl --to pack
    ringfeed pack a.jsonl --to pack --on-error skip >path 2>said
    grep --quiet 'skipped: a.jsonl: line 6' said
    assert_refused 1 "holds a pack" ringfeed pack <(records 7 9) --to pack
    ringfeed pack <(records 7 9) --to pack --replace >path 2>said
    ringfeed cat pack | cmp - <(records 7 9)
    mkdir here
    (cd here && ringfeed pack ../pack --to . 2>../said) && fail "the working folder was replaced"
    grep --quiet 'name a new folder inside it' said
}

a_pack_that_is_told_to_stop_leaves_nothing() {
    local status=0

    mkdir out
    mkfifo feed
    ringfeed pack - --to out/pack --workers 1 -o infer_bytes=10 <feed 2>said &
    exec 3>feed
    records 1 300000 >&3 # more than a pipe and a first read hold, so the pack has begun
    [[ $(ls -A out) == .pack.unfinished-* ]]
    kill -TERM $!
    wait $! || status=$?
    assert_equal "$status $(ls -A out)" "143 "
}

verify_lists_each_fault_on_a_line() {
    local status=0

    mkdir data
    records 1 500 >data/a.jsonl
    { records 1 500 && echo oops && records 1 500 && echo '{"id":"x"'; } >data/b.jsonl
    records 1 500 >data/c.jsonl
    assert_equal "$(ringfeed verify data/a.jsonl 2>&1)" "ringfeed: 500 good samples, 0 faults"

    ringfeed snapshot data -o infer_bytes=10 >path 2>said
    assert_equal "$(<path) $(grep -c 'bad record: data/b.jsonl' said)" "data/_manifest.json 2"
    echo >>data/c.jsonl
    ringfeed verify data/_manifest.json >faults 2>said || status=$?
    assert_equal "$status $(cut -d: -f1,2 faults | cut -d, -f1 | tr '\n' '|')" \
        "1 data/c.jsonl: the file has changed since the snapshot|data/b.jsonl: line 501|data/b.jsonl: line 1002|"
    assert_shows said 'ringfeed: 1500 good samples, 3 faults'
}

stages_run_in_their_order_in_every_command() {
    local stages=(--stage 'select {"fields": [{"n": "id"}]}' --stage='filter{"conditions": [["n", "in", [7, 2, 900]]]}')
    local kept='{"n":2} {"n":7} {"n":900}'

    records 1 1000 >a.jsonl
    assert_equal "$(ringfeed cat a.jsonl "${stages[@]}" | paste -sd' ')" "$kept"
    assert_equal "$(ringfeed cat - "${stages[@]}" < <(cat a.jsonl) | paste -sd' ')" "$kept"
    assert_equal "$(ringfeed verify a.jsonl "${stages[@]}" 2>&1)" "ringfeed: 3 good samples, 0 faults"
    ringfeed inspect a.jsonl "${stages[@]}" >shown
    assert_shows shown 'samples      3, counted by reading'
    ringfeed pack a.jsonl -o mode=map "${stages[@]}" --to kept >path 2>said
    assert_equal "$(ringfeed cat kept | paste -sd' ')" "$kept"
    "$BUILD/loaderbench" run a.jsonl "${stages[@]}" --workers 0 --epochs 1 --seconds 600 --csv >runs
    assert_equal "$(cut -d, -f1,3 runs | paste -sd' ')" 'mode,samples iterable,3 map,3'

    assert_refused 2 'save the stages' ringfeed snapshot a.jsonl "${stages[@]}"
    assert_refused 2 'there is no stage "filtre"; the stages are:' ringfeed cat gone --stage filtre
    assert_refused 2 'filter: there is no field "n"' ringfeed cat a.jsonl "${stages[2]}"
    assert_refused 2 'names need double quotes' ringfeed cat a.jsonl --stage 'select {fields:[id]}'
    assert_refused 2 '--stage is for DATA' "$BUILD/loaderbench" tune --cpu-ms 1 --stage pad
}

each_command_has_its_own_flags() {
    records 1 5 >a
    assert_refused 2 "with --to" ringfeed pack a
    assert_refused 2 "no option --epoch" ringfeed pack a --to b --epoch
    assert_refused 2 "from 1 to 64M" ringfeed pack a --to b --frame-bytes 1G
    assert_refused 2 "from 1 to 1T" ringfeed pack a --to b --shard-bytes 5x
    assert_refused 2 "--level takes" ringfeed pack a --to b --level 20
    assert_refused 2 "zip the manifests" ringfeed snapshot x=a y=a
    assert_refused 2 "name the data" ringfeed verify
    assert_refused 1 "gone: No such file" ringfeed verify gone
    assert_refused 2 "is for the file of --sheet" ringfeed inspect a --replace
}

run_test inspect_says_what_the_data_is_and_what_would_split_it
run_test an_export_is_packed_from_a_pipe_in_its_order
run_test a_shuffled_pack_is_the_same_from_a_pipe_and_from_a_file
run_test pack_replaces_only_when_asked_and_skips_only_when_asked
run_test a_pack_that_is_told_to_stop_leaves_nothing
run_test verify_lists_each_fault_on_a_line
run_test stages_run_in_their_order_in_every_command
run_test each_command_has_its_own_flags
finish
