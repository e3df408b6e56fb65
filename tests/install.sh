#!/usr/bin/env bash
# What a user gets from `make install`: a header, libraries and tools that work from a private prefix.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

# libtool writes the configured prefix into what it links, so the files are staged and found by the environment.
stage=$scratch/stage
env -u MAKEFLAGS -u MFLAGS make --silent --directory "$BUILD" install DESTDIR="$stage" >"$scratch/install.log" 2>&1 ||
    fail "make install: $(cat "$scratch/install.log")"
pc_file=$(find "$stage" -name ringfeed.pc)
libdir=$stage$(pkg-config --variable=libdir "$pc_file")
includedir=$stage$(pkg-config --variable=includedir "$pc_file")
plugin=$libdir/ringfeed/arrow-plugin.so
read -ra sanitizers <<<"$SANITIZER_FLAGS"
read -ra cc <<<"$CC"
read -ra cxx <<<"$CXX"
strict=(-Wall -Wextra -pedantic -Werror)

installed_flags() {
    PKG_CONFIG_PATH=$(dirname "$pc_file") \
        pkg-config --define-variable=libdir="$libdir" --define-variable=includedir="$includedir" "$@" ringfeed
}

# link_program shared|static PROGRAM COMPILER [ARGUMENT]...
link_program() {
    local flags

    if [[ $1 == shared ]]; then
        read -ra flags < <(installed_flags --cflags --libs)
        flags+=("-Wl,-rpath,$libdir")
    else
        read -ra flags < <(installed_flags --static --cflags --libs | sed 's/-lringfeed/-l:libringfeed.a/')
    fi
    "${@:3}" "${strict[@]}" "${sanitizers[@]}" -o "$2" "${flags[@]}"
}

needs_shared_library() {
    [[ $(readelf --dynamic "$1") == *'[libringfeed.so.'* ]] && echo yes || echo no
}

# The sum of the first n squares is n(n + 1)(2n + 1) / 6.
assert_sums_squares() {
    assert_equal "$("$1")" $((999 * 1000 * 1999 / 6))
}

header_compiles_alone_as_c11_and_as_cxx() {
    "${cc[@]}" -std=c11 "${strict[@]}" -fsyntax-only -x c "$includedir/ringfeed.h"
    for standard in c++11 c++20; do
        "${cxx[@]}" -std=$standard "${strict[@]}" -fsyntax-only -x c++ "$includedir/ringfeed.h"
    done
}

shared_library_exports_exactly_the_functions_of_the_header() {
    "${cc[@]}" -E -P "$includedir/ringfeed.h" | grep -oE '\brf_[a-z0-9_]+\(' | tr -d '(' | sort -u >declared
    nm --dynamic --defined-only "$libdir/libringfeed.so" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' |
        sort >exported
    grep -qx rf_loader_open declared
    diff declared exported
}

program_runs_with_the_shared_library() {
    link_program shared squares "${cc[@]}" -std=c11 "$SOURCE/tests/install_user.c"
    assert_equal "$(needs_shared_library squares)" yes
    assert_sums_squares ./squares
}

program_runs_with_the_static_library() {
    link_program static squares "${cc[@]}" -std=c11 "$SOURCE/tests/install_user.c"
    assert_equal "$(needs_shared_library squares)" no
    assert_sums_squares ./squares
}

cxx_program_links() {
    printf '#include <cstdio>\n#include <ringfeed.h>\nint main() { std::puts(rf_version()); }\n' >version.cc
    link_program shared version "${cxx[@]}" version.cc
    assert_equal "$(./version)" "$(installed_flags --modversion)"
}

tools_and_their_manuals_are_installed() {
    for tool in ringfeed loaderbench; do
        assert_equal "$(LD_LIBRARY_PATH=$libdir "$(find "$stage" -path "*/bin/$tool")" --version)" \
            "$tool $(installed_flags --modversion)"
        [[ -s $(find "$stage" -name $tool.1) ]]
        cmp "$(find "$stage" -path "*/bash-completion/completions/$tool")" "$SOURCE/completion/ringfeed.bash"
    done
}

# The staged files are not where they were configured to be, so this is also an installation that has been moved.
installed_tool_reads_parquet_and_arrow_ipc() {
    for file in "$SOURCE"/examples/planets.{parquet,arrow}; do
        assert_equal "$(env -i LD_LIBRARY_PATH="$libdir" "$(find "$stage" -path '*/bin/ringfeed')" cat "$file" |
            jq -r .planet | sed -n '1p; $p' | xargs)" 'Mercury Neptune'
    done
}

only_the_plugin_needs_arrow_and_it_exports_one_symbol() {
    [[ $(readelf --dynamic "$libdir/libringfeed.so") != *@(libarrow|libparquet|libstdc++)* ]]
    assert_equal "$(nm --dynamic --defined-only --just-symbols "$plugin")" rfi_table_reader_2
}

libraries_from_a_wheel_are_installed_with_their_license() {
    assert_equal "$(ldd "$plugin" | grep -cE "lib(arrow|parquet).* => $libdir/ringfeed/")" 2
    grep -q 'Apache License' "$libdir/ringfeed/LICENSE.txt"
    grep -q 'Apache Arrow' "$libdir/ringfeed/NOTICE.txt"
}

contract_programs_run_right() {
    for linkage in shared static; do
        link_program $linkage iterable "${cc[@]}" -std=c11 "$contract/iterable.c"
        assert_equal "$(./iterable)" 499500

        # 1000 samples make 15 batches of 64 and one of 40, in each of two epochs.
        link_program $linkage map_style "${cc[@]}" -std=c11 "$contract/map_style.c"
        ./map_style 0 >expected
        assert_equal "$(cut -d, -f1 expected | uniq -c | xargs)" \
            "15 epoch 0: 64 samples 1 epoch 0: 40 samples 15 epoch 1: 64 samples 1 epoch 1: 40 samples"
        for workers in 1 2 7 ''; do
            ./map_style ${workers:+"$workers"} | diff expected -
        done
    done
}

run_test header_compiles_alone_as_c11_and_as_cxx
run_test shared_library_exports_exactly_the_functions_of_the_header
run_test program_runs_with_the_shared_library
run_test program_runs_with_the_static_library
run_test cxx_program_links
run_test tools_and_their_manuals_are_installed

if grep -q RF_WITH_ARROW=1 "$BUILD/Makefile"; then
    run_test installed_tool_reads_parquet_and_arrow_ipc
    run_test only_the_plugin_needs_arrow_and_it_exports_one_symbol
    ! grep -q '^ARROW_WHEEL = /' "$BUILD/Makefile" || run_test libraries_from_a_wheel_are_installed_with_their_license
fi

contract=$SOURCE/../shared/contract
if [[ -d $contract ]]; then
    run_test contract_programs_run_right
else
    echo "$contract is absent, so its programs are not built"
fi
finish
