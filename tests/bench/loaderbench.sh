#!/usr/bin/env bash
# loaderbench as a user runs it. Outputs and counts are checked, and never how long anything took.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

PATH=$BUILD:$PATH
quick_grid=(loaderbench grid --load-ms 0.1 --step-ms 0.1)
quick_tune=(loaderbench tune --seconds 0.02 --settle 0.02)

# assert_json FILE FILTER EXPECTED
assert_json() {
    assert_equal "$(jq --compact-output "$2" "$1")" "$3"
}

svg_text() {
    xmllint --xpath 'string(/*)' "$1" | tr -s '\n' ' '
}

# make_lines FILE COUNT
make_lines() {
    seq --format='{"n": %g}' "$2" >"$1"
}

# 300 bytes, as a one-dimensional IDX array.
make_idx() {
    { printf '\0\0\10\1\0\0\1\54' && head --bytes=300 /dev/zero; } >"$1"
}

grid_json_has_the_fixed_keys() {
    "${quick_grid[@]}" --batches 3 --json >out 2>err
    assert_json out 'keys_unsorted' '["machine","cells"]'
    assert_json out '.machine.cpus' "$(env -u OMP_NUM_THREADS nproc)"
    assert_json out '.cells | map(keys_unsorted) | unique' \
        '[["kind","workers","load_ms","step_ms","batches","loads","seconds","ratio","ideal"]]'
    assert_json out '.cells | map(.workers)' '[0,1,2,3,4,0,1,2,3,4,0,1,2,3,4]'
    assert_equal "$(<err)" ''
}

grid_loads_each_batch_once_unless_replicated() {
    "${quick_grid[@]}" --json >out
    assert_json out '[.cells[] | select(.kind != "replicated") | [.batches, .loads]] | [length, unique]' \
        '[10,[[100,100]]]'
    assert_json out '[.cells[] | select(.kind == "replicated") | [.batches, .loads]]' \
        '[[100,100],[100,100],[200,200],[300,300],[400,400]]'
}

grid_ratio_is_the_time_over_that_with_no_workers() {
    "${quick_grid[@]}" --kinds map --workers 2,0 --batches 5 --json >out
    assert_json out '.cells[1] | [.workers, .ratio, .ideal]' '[0,1,1]'
    assert_json out '.cells | .[0].ratio * .[1].seconds / .[0].seconds - 1 | fabs < 1e-5' true
}

grid_has_a_cell_for_each_combination_asked_for() {
    loaderbench grid --kinds iterable,map --workers 2-3 --load-ms 0,0.5 --step-ms 0.25 --batches 1 \
        --sample-bytes 1M --csv | cut -d, -f1-6 >out
    printf '%s\n' kind,workers,load_ms,step_ms,batches,loads {iterable,map},{2\,0,3\,0,2\,0.5,3\,0.5},0.25,1,1 | diff - out
}

grid_table_has_a_heading_and_a_line_for_each_cell() {
    "${quick_grid[@]}" --kinds replicated --workers 0,3 --batches 4 | awk '{ print $1, $2, $5, $6 }' >out
    printf '%s\n' 'kind workers batches loads' 'replicated 0 4 4' 'replicated 3 12 12' | diff - out
}

grid_plot_shows_every_cell_and_its_ideal() {
    "${quick_grid[@]}" --workers 0,2 --batches 4 --plot grid.svg >/dev/null
    [[ $(svg_text grid.svg) == *map:*'4 batches from 4 loads'*iterable:*replicated:*'up to 8 batches from 8 loads'* ]]

    # Three kinds, and the legend.
    assert_equal "$(xmllint --xpath 'count(//*[local-name() = "path"][@fill = "none"])' grid.svg)" $((3 * 2 + 1))
    assert_equal "$(xmllint --xpath 'count(//*[@stroke-opacity])' grid.svg)" $((3 + 1))
}

plot_of_a_single_point_has_only_finite_numbers() {
    loaderbench grid --kinds map --workers 0 --load-ms 0 --step-ms 0 --batches 1 --plot grid.svg >/dev/null
    xmllint --noout grid.svg
    assert_equal "$(grep -ciwE 'nan|inf' grid.svg || true)" 0
}

run_sweeps_both_modes() {
    make_idx a.idx
    loaderbench run x=a.idx y=a.idx --workers 0,2 --epochs 2 --seconds 1000 --batch-size 7 --shuffle --json >zipped
    assert_json zipped '.runs | map(select(.mode == "map") | [.workers, .samples])' '[[0,600],[2,600]]'
    assert_json zipped '.runs[0] | keys_unsorted[2:] | join(" ")' \
        '"samples seconds samples_per_s mb_per_s first_batch_ms wait_p50_us wait_p99_us cpu_seconds memory_mb"'
    assert_json zipped '[.runs[][] | select(type != "string") | type] | unique' '["number"]'
    assert_json zipped '.runs | all(.wait_p50_us <= .wait_p99_us and .cpu_seconds > 0 and .memory_mb > 0)' true

    # Each format has both modes, or the note names the one that it lacks.
    make_lines a.jsonl 500
    for data in a.idx:300 a.jsonl:500; do
        loaderbench run "${data%:*}" "${data%:*}" --workers 3 --epochs 1 --seconds 1000 --json >out
        assert_json out '.runs | map(.samples) | unique' "[$((2 * ${data#*:}))]"
        assert_json out '[.runs[].mode, (.note // empty | split(" ")[3])] | sort' '["iterable","map"]'
    done
}

run_keeps_to_the_mode_asked_for() {
    make_lines a.jsonl 10
    loaderbench run a.jsonl -o mode=iterable --workers 1 --seconds 0.01 --json >out
    assert_json out '[(.runs | map(.mode)), has("note")]' '[["iterable"],false]'
}

tune_compares_auto_with_the_best_fixed_count() {
    "${quick_tune[@]}" --cpu-ms 0.1 --wait-ms 0.1 --workers 1-3 --plot tune.svg --json >out
    assert_json out '.runs | map(if .auto then .workers >= 1 else .workers end)' '[1,2,3,true]'
    assert_json out '.runs[:3] | map(.share_of_best) | max' 1
    assert_json out '.runs | .[3].share_of_best * (.[:3] | map(.samples_per_s) | max) / .[3].samples_per_s - 1 |
        fabs < 1e-5' true
    assert_json out '.enough_workers == (.runs[:3] | map(select(.share_of_best >= 0.95))[0].workers)' true
    assert_json out '.bottleneck | IN("unknown", "consumer", "workers", "cpu", "shards", "prefetch")' true
    [[ $(svg_text tune.svg) == *"$(jq --exit-status --raw-output '.diagnosis | select(length > 0)' out)"* ]]
}

file_names_stay_text() {
    local name=$'<b>&"\'\\ ]]> \xC3\xA9\t\xFF.jsonl' shown=$'<b>&"\'\\ ]]> \xC3\xA9\xEF\xBF\xBD\xEF\xBF\xBD.jsonl'

    make_lines "$name" 100
    "${quick_tune[@]}" "$name" --workers 1 --plot tune.svg --json >out
    assert_json out '.runs | length' 2
    [[ $(svg_text tune.svg) == *"$shown"* ]]
}

short_soak_finds_no_fault() {
    loaderbench soak --kills 203 --workers 3 --seed 1 --json >out
    assert_json out '.results | map(.kills) | [add, min > 0]' '[203,true]'
    assert_json out '.results | map(.source) | unique' '["map","replayable","seekable","unsplit"]'
    assert_json out '.results | map(.lost, .repeated, .reordered, .changed, .end_fds - .start_fds) | unique' '[0]'
}

run_loads_the_share_of_the_rank_that_it_is_given_or_finds() {
    local share=(run a.jsonl -o mode=iterable --workers 0 --epochs 1 --seconds 1000 --json) total=0

    seq -f '{"n": %g}' 100 >a.jsonl
    for rank in 0 1 2; do
        loaderbench "${share[@]}" --rank "$rank" --world-size 3 | jq '.runs[0].samples' >given
        RANK=$rank WORLD_SIZE=3 loaderbench "${share[@]}" --world-size auto | jq '.runs[0].samples' | diff - given
        total=$((total + $(<given)))
    done
    assert_equal "$total" 100
    assert_refused 2 'takes auto or' loaderbench run a.jsonl --world-size 0
    assert_refused 2 'leave out --rank' loaderbench run a.jsonl --world-size auto --rank 1
    assert_refused 2 'needs a --world-size' loaderbench run a.jsonl --rank 1
}

core_judges_each_median_against_its_target() {
    loaderbench core --seconds 0.01 --repeats 1 --json >out
    assert_json out '.results | map(select(.met != null) | .check) | unique' \
        '["bandwidth","handoff","idle","open","ranks","shuffle","straggler"]'
    assert_json out '.results | map(select(.limit > 0) | .check) | unique' '["bandwidth","open","straggler"]'
    assert_json out '.results | map(.median | type) | unique' '["number"]'
    assert_json out '.results | all(.met == if .at_most then .median <= .at_most elif .at_least then
        .median >= .at_least else null end)' true

    loaderbench core --checks open --repeats 3 --json >out
    assert_json out '.results | map([.check, .low <= .median and .median <= .high])' '[["open",true]]'
}

run_and_tune_take_the_loading_flags_of_cat() {
    local once=(--workers 1 --epochs 1 --seconds 1000 --json)

    { seq --format='{"n": %g}' 10 && echo oops; } >a.jsonl
    assert_refused 1 'line 11' loaderbench run a.jsonl "${once[@]}"
    loaderbench run a.jsonl --on-error skip --shuffle --seed 3 --prefetch 2 "${once[@]}" >out 2>said
    assert_json out '.runs | map(.samples)' '[10,10]'
    assert_equal "$(sort -u said)" 'loaderbench: skipped 1 bad sample'
    assert_refused 2 'prefetch' loaderbench run a.jsonl --prefetch 1e9
    assert_refused 2 'no option --epoch' loaderbench run a.jsonl --epoch 2

    make_lines b 1000
    gzip b
    assert_refused 2 'shards' "${quick_tune[@]}" b.gz --shards 5000
}

a_pipe_is_measured_once_or_refused() {
    seq --format='{"n": %g}' 10 | loaderbench run - --workers 1 --epochs 1 --seconds 1000 --json >out
    assert_json out '[(.runs | map(.samples)), has("note")]' '[[10],false]'
    assert_refused 2 'a pipe cannot' loaderbench run - </dev/null
    assert_refused 2 'a pipe cannot' loaderbench tune x=- </dev/null
}

mistakes_name_the_flag() {
    assert_refused 2 Usage: loaderbench
    assert_refused 2 'no command' loaderbench gird
    assert_refused 2 'no option --wrokers' loaderbench grid --wrokers 2
    assert_refused 2 'no option -x' loaderbench grid -x
    assert_refused 2 '--batches needs a value' loaderbench grid --batches
    assert_refused 2 '--json takes no value' loaderbench grid --json=1
    assert_refused 2 'takes only options, not "map"' loaderbench grid map
    for value in '' -1 1025 1.5 two 1,,2 '1,' 3-1 1- nan 0-64; do
        assert_refused 2 '--workers ' loaderbench grid --workers "$value"
    done
    assert_refused 2 '--load-ms takes' loaderbench grid --load-ms 10ms
    assert_refused 2 '--batches takes' loaderbench grid --batches 0
    assert_refused 2 '--kinds takes map, iterable or replicated' loaderbench grid --kinds maps
    assert_refused 2 '--json or --csv' loaderbench core --json --csv
    assert_refused 2 '--kills takes' loaderbench soak --kills 0
    assert_refused 2 'name the data' loaderbench run
    assert_refused 2 'KEY=VALUE' loaderbench run a.npy -o mode
    assert_refused 2 'name the data' loaderbench tune
    assert_refused 2 'not both' loaderbench tune a.npy --cpu-ms 1
    assert_refused 2 'mode=iterable' loaderbench tune a.npy --iterable
    assert_refused 2 '-o is for DATA' loaderbench tune --cpu-ms 1 -o mode=iterable
}

failures_name_the_file() {
    assert_refused 1 absent.npy loaderbench run absent.npy
    assert_refused 1 absent/grid.svg loaderbench grid --load-ms 1e6 --plot absent/grid.svg
    printf '\0\0\10\1\0\0\0\0' >empty.idx
    assert_refused 1 'no samples' loaderbench run empty.idx
    assert_refused 1 'no samples' loaderbench run empty.idx --epochs 1
    assert_refused 1 'cannot write the output' bash -c 'loaderbench --help >/dev/full'
}

progress_shows_on_a_terminal() {
    script --quiet --return --command "${quick_grid[*]} --kinds map --batches 2 >out" screen </dev/null >/dev/null
    grep -q 'cell 5 of 5' screen
    assert_equal "$(grep -c 'cell 5' out || true)" 0
}

run_test grid_json_has_the_fixed_keys
run_test grid_loads_each_batch_once_unless_replicated
run_test grid_ratio_is_the_time_over_that_with_no_workers
run_test grid_has_a_cell_for_each_combination_asked_for
run_test grid_table_has_a_heading_and_a_line_for_each_cell
run_test grid_plot_shows_every_cell_and_its_ideal
run_test plot_of_a_single_point_has_only_finite_numbers
run_test run_sweeps_both_modes
run_test run_keeps_to_the_mode_asked_for
run_test tune_compares_auto_with_the_best_fixed_count
run_test file_names_stay_text
run_test short_soak_finds_no_fault
run_test run_loads_the_share_of_the_rank_that_it_is_given_or_finds
run_test core_judges_each_median_against_its_target
run_test run_and_tune_take_the_loading_flags_of_cat
run_test a_pipe_is_measured_once_or_refused
run_test mistakes_name_the_flag
run_test failures_name_the_file
run_test progress_shows_on_a_terminal
finish
