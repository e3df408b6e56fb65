#!/usr/bin/env bash
# The example learns from the real Fashion-MNIST.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

if [[ ! -d /usr/share/datasets/fashion-mnist ]]; then
    echo "skipped: install the package dataset-fashion-mnist"
    exit 77
fi

softmax_passes_80_percent() {
    local percent

    percent=$("$BUILD/examples/softmax" | sed -n 's/^test accuracy \([0-9]*\)\..*/\1/p')
    ((percent >= 80)) || fail "the test accuracy is $percent%"
}

a_folder_without_the_data_is_an_error() {
    assert_refused 1 "./train-images-idx3-ubyte.gz: No such file" "$BUILD/examples/softmax" .
}

run_test softmax_passes_80_percent
run_test a_folder_without_the_data_is_an_error
finish
