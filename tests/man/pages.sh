#!/usr/bin/env bash
# The manual covers the whole header, agrees with it, and is sound mdoc.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

export LC_ALL=C
read -ra compiler <<<"$CC"
pages=("$SOURCE"/man/*.[1-8])

# declared KIND and documented KIND: the functions, members or constants of the header, and of the library's pages.
declared() {
    awk -f "$SOURCE/tests/man/declared.awk" "$SOURCE/include/ringfeed.h" | sed -n "s/^$1 //p" | sort
}

documented() {
    awk -f "$SOURCE/tests/man/documented.awk" "$SOURCE"/man/*.[37] | sed -n "s/^$1 //p" | sort
}

# Prints "name section" for every name that man(1) finds once the pages are installed.
installed_names() {
    for page in "${pages[@]}"; do
        awk -f "$SOURCE/man/names.awk" "$page" | sed "s/.* //; s/\$/ ${page##*.}/"
    done | sort
}

compile() {
    "${compiler[@]}" -std=c11 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I"$SOURCE/include" "$@"
}

# Otherwise the tests below could pass by comparing two empty lists.
header_is_read_whole() {
    diff <(declared function) <(grep -o '\brf_[a-z0-9_]*;' "$SOURCE/src/libringfeed.sym" | tr -d ';' | sort)
    assert_equal "$(declared member | grep -cxE 'rf_error message|rf_options batch_sampler|rf_hooks begin_epoch')" 3
    assert_equal "$(declared constant | grep -cxE 'RF_VERSION|RF_ON_ERROR_SKIP|RF_BOTTLENECK_PREFETCH')" 3
}

each_function_and_member_is_documented_once() {
    diff <(declared function) <(documented function)
    diff <(declared member) <(documented member)
}

each_constant_is_documented() {
    diff <(declared constant) <(documented constant | uniq)
}

each_function_names_one_page() {
    assert_equal "$(declared function | sed 's/$/ 3/' | comm -23 - <(installed_names))" ''
    assert_equal "$(installed_names | uniq -d)" ''
}

each_page_has_its_first_name_and_is_in_the_index() {
    for page in "${pages[@]##*/}"; do
        assert_equal "$(awk -f "$SOURCE/man/names.awk" "$SOURCE/man/$page" | sed -n '1s/ .*//p')" "${page%.*}"
        [[ $page == ringfeed.7 ]] || grep -qx ".It Xr ${page%.*} ${page##*.}" "$SOURCE/man/ringfeed.7" ||
            fail "the index in ringfeed.7 lacks $page"
    done
}

types_agree_with_the_header() {
    documented function >/dev/null
    compile claims.c
}

cross_references_resolve() {
    grep -ohE '\bXr (rf_|ringfeed|loaderbench)[^ ]* [0-9]' "${pages[@]}" | cut -d' ' -f2- | sort -u >referred
    assert_equal "$(comm -23 referred <(installed_names))" ''
}

# mandoc also looks for the pages referred to among those installed on this machine, which says nothing about these.
pages_pass_lint() {
    mandoc -T lint "${pages[@]}" >remarks 2>errors || true
    assert_equal "$(sed '/referenced manual not found/d; /outdated mandoc.db/d' remarks errors)" ''
}

run_test header_is_read_whole
run_test each_function_and_member_is_documented_once
run_test each_constant_is_documented
run_test each_function_names_one_page
run_test each_page_has_its_first_name_and_is_in_the_index
run_test types_agree_with_the_header
run_test cross_references_resolve
run_test pages_pass_lint
finish
