#!/usr/bin/env bash
# The MPI example, on three ranks that would hang or mix up their sums if one took a step more than another.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

command -v mpicc mpirun >/dev/null || fail "install the packages libopenmpi-dev and openmpi-bin"

read -ra sanitizers <<<"${SANITIZER_FLAGS-}"
OMPI_CC=$CC mpicc -std=c11 -Wall -Wextra -Werror "${sanitizers[@]}" -I"$SOURCE/include" "$SOURCE/examples/allreduce.c" \
    -o "$scratch/allreduce" -L"$BUILD/.libs" -Wl,-rpath,"$BUILD/.libs" -lringfeed

# For any user and on any number of CPUs. Open MPI does not free all that it allocates.
allreduce() {
    TMPDIR=$PWD ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 "$SOURCE/tests/ranks/loopback" mpirun -n 3 \
        --allow-run-as-root --oversubscribe --bind-to none --timeout 120 --mca plm isolated --mca pml ob1 \
        --mca btl self,vader --mca mpi_yield_when_idle 1 "$scratch/allreduce" "$@"
}

# Files of 100, 7, 53 and 11 points on y = 3 x + 1. Noise makes them too large for every rank to read them all.
make_points() {
    mkdir points
    for count in 100 7 53 11; do
        awk -v count="$count" 'BEGIN {
            for (i = 0; i < count; i++) {
                printf "{\"x\": %.6f, \"y\": %.6f, \"noise\": \"", 2 * i / count - 1, 3 * (2 * i / count - 1) + 1
                for (k = 0; k < 600; k++)
                    printf "%d", rand() * 1e6
                print "\"}"
            }
        }' >"points/$count.jsonl"
    done
}

# assert_trained STEPS: every epoch in the file `out` had that many steps and each point once, and the line was found.
assert_trained() {
    assert_equal "$(grep -c "^epoch [0-9]*: 3 ranks, $1 steps, 171 samples, " out)" 20
    assert_equal "$(tail -n 1 out | sed 's/.*, //')" 'y = 3.000 x + 1.000'
}

a_stream_of_uneven_files_trains_in_step() {
    make_points
    gzip points/*
    "$BUILD/ringfeed" snapshot points --to points.json
    allreduce points.json >out
    assert_trained 13
}

map_style_data_trains_in_step() {
    make_points
    allreduce points '{"mode": "map"}' >out
    assert_trained 8
}

a_stream_of_unknown_length_fails_rather_than_hangs() {
    make_points
    gzip points/*
    assert_refused 1 'ringfeed snapshot' allreduce points
}

run_test a_stream_of_uneven_files_trains_in_step
run_test map_style_data_trains_in_step
run_test a_stream_of_unknown_length_fails_rather_than_hangs
finish
