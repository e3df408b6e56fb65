# Bash completion for ringfeed and loaderbench.
#
# It keeps no list. Commands, flags and values come from the tool's --help, and the keys of -o and the stages from its
# refusal of an unknown one. Where there is nothing to offer but file names, it leaves those to readline.
# shellcheck shell=bash

# Runs the tool that is being completed, which must neither hold up the prompt nor read from the terminal.
_ringfeed_ask() {
    timeout 2 "$tool" "$@" </dev/null 2>&1
}

# _ringfeed_entries HEADING [COMMAND]: prints "NAME VALUE" for each entry under that heading of the help.
_ringfeed_entries() {
    _ringfeed_ask "${@:2}" --help | sed -nE "/^$1:\$/,/^\$/ s/^  ([^ ]+( [^ ]+)?).*/\\1/p"
}

# _ringfeed_offer TYPED WORD...: offers the words that begin with TYPED, which is the end of the word at the cursor.
_ringfeed_offer() {
    local word

    for word in "${@:2}"; do
        [[ $word == "$1"* ]] && COMPREPLY+=("${replaced%"$1"}$word")
    done
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}

# Prints why the option is refused for the data on the line. Only a local file or folder is opened, and nothing is loaded.
_ringfeed_refusal() {
    local data reader=cat

    [[ ${tool##*/} == loaderbench ]] && reader=run
    for data in "${operands[@]}"; do
        [[ -e $data ]] || data=${data#*=}
        data=${data/#\~\//$HOME/}
        [[ -e $data ]] || data=$(compgen -G "$data" | head -n 1)
        if [[ -f $data || -d $data ]]; then
            [[ $data == /* ]] || data=./$data
            _ringfeed_ask "$reader" "$data" ${format:+-o "$format"} -o "$1"
            return
        fi
    done
}

_ringfeed_complete_option() {
    local offers

    case $1 in
    format=*) offers=$(_ringfeed_refusal 'format=?' | sed -n 's/.*the formats are: //p') ;;
    mode=*) offers=$(_ringfeed_refusal 'mode=?' | sed -n 's/.* must be "\(.*\)" or "\(.*\)", not .*/\1 \2/p') ;;
    *=*) compopt -o default ;;
    *) offers=$(_ringfeed_refusal '?=0' | sed -n '/.*its options are: /{s///; s/,/=/g; s/$/=/p;}') ;;
    esac
    IFS=' ,' read -ra offers <<<"${offers-}"
    _ringfeed_offer "${1#*=}" "${offers[@]}"
}

# The stage's options follow its name within the same word, so the word is left open.
_ringfeed_complete_stage() {
    local offers reader=cat

    [[ ${tool##*/} == loaderbench ]] && reader=run
    IFS=' ,' read -ra offers < <(_ringfeed_ask "$reader" --stage '?' | sed -n 's/.*the stages are: //p')
    _ringfeed_offer "$1" "${offers[@]}"
    compopt -o nospace
}

# _ringfeed_complete_value VALUE TYPED, where VALUE is as the help shows it. Capitals stand for what the user chooses.
_ringfeed_complete_value() {
    local choices

    case $1 in
    KEY=VALUE) _ringfeed_complete_option "$2" ;;
    STAGE) _ringfeed_complete_stage "$2" ;;
    FOLDER) compopt -o dirnames ;;
    FILE*) compopt -o default ;;
    *,* | *\|*)
        IFS=',|' read -ra choices <<<"${1#N|}"
        _ringfeed_offer "${2##*,}" "${choices[@]}"
        ;;
    esac
}

# _ringfeed_complete_command COMMAND WORD... TYPED
_ringfeed_complete_command() {
    local -A values=()
    local operands=() typed=${!#} flag value word awaited='' format='' past_flags=''

    while read -r flag value; do
        values[$flag]=$value
    done < <(_ringfeed_entries Options "$1")

    for word in "${@:2:$#-2}"; do
        if [[ $awaited ]]; then
            [[ $awaited == -o && $word == format=* ]] && format=$word
            awaited=
        elif [[ $past_flags || $word != -?* ]]; then
            operands+=("$word")
        elif [[ $word == -- ]]; then
            past_flags=yes
        elif [[ ${values[$word]-} ]]; then
            awaited=$word
        fi
    done

    if [[ $awaited ]]; then
        _ringfeed_complete_value "${values[$awaited]}" "$typed"
    elif [[ ! $past_flags && $typed == --*=* ]]; then
        _ringfeed_complete_value "${values[${typed%%=*}]-}" "${typed#*=}"
    elif [[ ! $past_flags && $typed == -* || ! ${values[-o]-} ]]; then
        _ringfeed_offer "$typed" "${!values[@]}"
    else
        compopt -o default
    fi
}

# COMP_WORDS is also split at = and :, so the words are taken from the line itself.
_ringfeed_complete() {
    local IFS=$' \t\n' tool=${1/#\~\//$HOME/} replaced=$2 line=${COMP_LINE:0:COMP_POINT} heading=Commands words offers

    # shellcheck disable=SC2162 # a backslash keeps a space in its word
    read -a words <<<"${line//[\'\"]/}."
    words[-1]=${words[-1]%.}
    COMPREPLY=()
    if ((${#words[@]} > 2)); then
        _ringfeed_complete_command "${words[@]:1}"
    else
        [[ ${words[-1]} == -* ]] && heading=Options
        mapfile -t offers < <(_ringfeed_entries "$heading")
        _ringfeed_offer "${words[-1]}" "${offers[@]}"
    fi
}

complete -F _ringfeed_complete ringfeed loaderbench
