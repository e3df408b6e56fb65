# Lists what the header declares: "function NAME", "member STRUCT NAME" and "constant NAME".
function first_match(text, pattern) {
    match(text, pattern)
    return substr(text, RSTART, RLENGTH)
}

function list_members(struct, body,    count, members, i) {
    count = split(body, members, ";")
    for (i = 1; i < count; i++) {
        sub(/(\)\(|\[).*/, "", members[i]) # what follows the name of a callback or an array
        print "member", struct, first_match(members[i], "[a-z0-9_]+$")
    }
}

# Cuts the text up to the end of the next match, and leaves the match in `found`.
function take(pattern) {
    found = first_match(rest, pattern)
    rest = substr(rest, RSTART + RLENGTH)
    return found != ""
}

$1 == "#define" && $2 ~ /^RF_/ && $2 !~ /^RF_(API|PRINTF)/ { print "constant", $2 }
!/^#/ { code = code " " $0 }

END {
    while (start = index(code, "/*")) {
        rest = substr(code, start)
        code = substr(code, 1, start - 1) substr(rest, index(rest, "*/") + 2)
    }
    for (rest = code; take("RF_API [^(]*");)
        print "function", first_match(found, "[a-z0-9_]+$")
    for (rest = code; take("struct [a-z0-9_]+ [{][^}]*");)
        list_members(first_match(found, "rf_[a-z0-9_]+"), found)
    for (rest = code; take("enum [a-z0-9_]+ [{][^}]*");)
        enumerators = enumerators found
    for (rest = enumerators; take("RF_[A-Z0-9_]+");)
        print "constant", found
}
