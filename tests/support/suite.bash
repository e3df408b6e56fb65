# What every shell test shares. A test is a function, which run_test runs with errexit in an empty folder.
# shellcheck shell=bash

scratch=$(mktemp --directory --tmpdir ringfeed-test-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
failed_tests=0

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: expected '$2', found '$1'"
}

# assert_refused STATUS TEXT COMMAND...: the command exits with STATUS, says TEXT on stderr and prints no data.
assert_refused() {
    local status=0

    "${@:3}" >refused.out 2>refused.err || status=$?
    [[ $status == "$1" && ! -s refused.out && $(<refused.err) == *"$2"* ]] ||
        fail "${*:3}: expected status $1 and '$2', found $status and '$(cat refused.out refused.err)'"
}

# The result's line has the form that Check uses, so that one reader can count both.
run_test() {
    local verdict=P

    mkdir "$scratch/$1"
    set +e
    (
        set -eE
        trap 'echo "line $LINENO: $BASH_COMMAND: status $?" >&2' ERR
        cd "$scratch/$1"
        "$1"
    )
    # shellcheck disable=SC2181 # in a condition, the test would run with errexit off
    (($? == 0)) || verdict=F failed_tests=$((failed_tests + 1))
    set -e
    echo "${0##*/}:${BASH_LINENO[0]}:$verdict:shell:$1:0"
}

finish() {
    ((failed_tests == 0))
}
