#!/usr/bin/env bash
# Both tools' help, manual and completion agree. The completion is driven by keys, through readline.
set -euo pipefail
# shellcheck source=tests/support/suite.bash
source "$SOURCE/tests/support/suite.bash"

export LC_ALL=C
PATH=$BUILD:$PATH
tools=(ringfeed loaderbench)
all=$'\e*' # inserts every completion

# For each tool, its commands, and "COMMAND FLAG [VALUE]" for everything in their help.
for tool in "${tools[@]}"; do
    "$tool" --help | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on { print $1 }' >"$scratch/$tool.commands"
    while read -r command; do
        "$tool" "$command" --help | awk -F '  +' -v command="$command" '/^  -/ { print command, $2 }'
    done <"$scratch/$tool.commands" | sort >"$scratch/$tool.help"
done

commands_of() {
    cat "$scratch/$1.commands"
}

in_help() {
    cat "$scratch/$1.help"
}

flags_in_help() {
    in_help "$1" | cut -d' ' -f1,2
}

# Prints "COMMAND FLAG" for the synopsis of a tool's page. The line that names no command holds for all.
flags_in_synopsis() {
    awk '/^\.Sh/ { on = $2 == "SYNOPSIS" } !on { next }
        /^\.Nm/ { command = "" }
        /^\.Cm/ { commands[command = $2] }
        { for (i = 1; i < NF; i++) if ($i ~ /^\.?Fl$/) flags[command] = flags[command] " -" $(i + 1) }
        END { for (c in commands) for (i = split(flags[c] flags[""], f); i; i--) print c, f[i] }' "$SOURCE/man/$1.1" | sort
}

# words_marked MACRO: each word of the input that follows the macro.
words_marked() {
    grep -oE "[. ]$1 [a-z-]+" | sed 's/.* //' | sort -u
}

# typing LINE...: types each line at a prompt, and prints its words as they then stand.
typing() {
    {
        echo 'timeout() { shift; "$@"; }' # a busy machine is no reason to offer nothing here
        printf 'source %q\n' "$SOURCE/completion/ringfeed.bash"
        printf '%s\001echo \n' "$@"
    } | HOME=$PWD HISTFILE='' INPUTRC=/dev/null TERM=dumb setsid --wait bash --norc -i 2>prompts
}

# assert_completes LINE EXPECTED [LINE EXPECTED]...
assert_completes() {
    local lines=() expected=()

    while (($#)); do
        lines+=("$1") expected+=("$2")
        shift 2
    done
    typing "${lines[@]}" | diff <(printf '%s\n' "${expected[@]}") -
}

# Otherwise the tests below could pass by comparing two empty lists.
the_help_is_read_whole() {
    assert_equal "$(in_help ringfeed | grep -cxE 'cat (-o KEY=VALUE|--shuffle|--on-error fail\|skip)|verify --help')" 4
    assert_equal "$(in_help loaderbench | grep -cxE 'grid --kinds map,iterable,replicated|replay-soak --csv')" 2
}

the_synopsis_has_each_commands_flags_and_no_others() {
    for tool in "${tools[@]}"; do
        diff <(flags_in_help "$tool") <(flags_in_synopsis "$tool")
    done
}

the_page_describes_each_command_flag_and_choice_and_names_no_other_flag() {
    for tool in "${tools[@]}"; do
        page=$SOURCE/man/$tool.1
        in_help "$tool" >help
        cut -d' ' -f2 help | cut -c2- | sort -u >flags
        diff <(commands_of "$tool") <(sed -n 's/^\.Ss \([a-z-]*\)$/\1/p' "$page")
        grep '^\.It ' "$page" | words_marked Fl | diff flags -
        words_marked Fl <"$page" | diff flags -
        cut -d' ' -f3 help | tr ',|' '\n' | grep '^[a-z]' | sort -u >choices
        assert_equal "$(sed -E 's/ [,|] / Cm /g' "$page" | words_marked Cm | comm -23 choices -)" ''
    done
}

each_command_and_flag_is_completed() {
    for tool in "${tools[@]}"; do
        mapfile -t commands < <(commands_of "$tool" | sort)
        assert_completes "$tool $all" "$tool ${commands[*]}"
        commands=("${commands[@]/#/$tool }")
        typing "${commands[@]/%/ -$all}" | awk '{ for (i = 3; i <= NF; i++) print $2, $i }' | sort |
            diff <(flags_in_help "$tool") -
    done
}

values_are_completed_as_their_flag_needs() {
    mkdir folder
    touch 'file one.npy'
    assert_completes $'ringfeed --v\t' 'ringfeed --version' \
        $'ringfeed sn\t--rep\t' 'ringfeed snapshot --replace' \
        $'ringfeed cat --on-e\ts\t--workers \t--world-size=a\t' \
        'ringfeed cat --on-error skip --workers auto --world-size=auto' \
        $'ringfeed cat --stage sel\t --stage=filt\t' 'ringfeed cat --stage select --stage=filter' \
        $'ringfeed cat --seed f\t' 'ringfeed cat --seed f' \
        $'ringfeed cat --shuffle fi\tx=fi\t' 'ringfeed cat --shuffle file one.npy x=file one.npy' \
        $'ringfeed cat -- --sh\t' 'ringfeed cat -- --sh' \
        $'ringfeed pack a --to f\t' 'ringfeed pack a --to folder/' \
        $'loaderbench grid --kinds map,i\t--plot fi\t' 'loaderbench grid --kinds map,iterable --plot file one.npy' \
        $'loaderbench grid fi\t' 'loaderbench grid fi'
}

options_are_completed_for_the_data_on_the_line() {
    echo '{"a":1}' >'a b.jsonl'
    mkfifo pipe
    assert_completes $'ringfeed pack --to pipe x=a\\ b.jsonl -o infer\t1' 'ringfeed pack --to pipe x=a b.jsonl -o infer_bytes=1' \
        $'loaderbench run "*.jsonl" -o mod\ti\t-o form\tjs\t' 'loaderbench run *.jsonl -o mode=iterable -o format=jsonl' \
        $'ringfeed cat "*.jsonl" -o sepa\t' 'ringfeed cat *.jsonl -o sepa' \
        $'ringfeed cat "*.jsonl" -o format=csv -o sepa\t' 'ringfeed cat *.jsonl -o format=csv -o separator=' \
        $'ringfeed cat pipe -o infer\t' 'ringfeed cat pipe -o infer'
}

run_test the_help_is_read_whole
run_test the_synopsis_has_each_commands_flags_and_no_others
run_test the_page_describes_each_command_flag_and_choice_and_names_no_other_flag
run_test each_command_and_flag_is_completed
run_test values_are_completed_as_their_flag_needs
run_test options_are_completed_for_the_data_on_the_line
finish
