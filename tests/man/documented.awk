# Lists what the pages document, in the form of declared.awk. In the current folder it writes claims.c, which compiles
# only if their prototypes and members have the header's types.
#
# A list of members follows a comment "Members of STRUCT...". Its items are ".It Vt TYPE Fa NAME", or for a callback
# ".It Ft TYPE Fn NAME ARGUMENTS".
function claim(code) {
    printf "#line %d \"%s\"\n%s\n", FNR, FILENAME, code > "claims.c"
}

# The line's macro arguments from field `first` on, as a C parameter list.
function parameters(first,    text, i) {
    for (i = first; i <= NF; i++)
        text = text " " $i
    gsub(/" "/, ", ", text)
    gsub(/"/, "", text)
    return text
}

function prototype(name, list) {
    print "function", name
    claim(type " " name "(" list ");")
}

function member(    i, name, declarator, count, owners) {
    type = ""
    for (i = 3; i < NF && $i != "Fa" && $i != "Fn"; i++)
        type = type ($i == "Ns" ? "" : " " $i)
    gsub(/"/, "", type)
    name = declarator = $(i + 1)
    sub(/\[.*/, "", name)
    if ($i == "Fn")
        declarator = "(*" name ")(" parameters(i + 2) ")"
    count = split(structs, owners)
    for (i = 1; i <= count; i++) {
        print "member", owners[i], name
        claim("void " owners[i] "_has_" name "(" owners[i] " *s) { " type " " declarator "; (void)(&" name \
              " == &s->" name "); }")
    }
}

BEGIN { print "#include <ringfeed.h>" > "claims.c" }
FNR == 1 { structs = "" }
$1 == ".Sh" { section = $2 }

section == "SYNOPSIS" && $1 == ".Ft" { type = parameters(2) }
section == "SYNOPSIS" && $1 == ".Fn" { prototype($2, parameters(3)) }
section == "SYNOPSIS" && $1 == ".Fo" { opened = $2; list = "" }
section == "SYNOPSIS" && $1 == ".Fa" { list = list (list == "" ? "" : ",") parameters(2) }
section == "SYNOPSIS" && $1 == ".Fc" { prototype(opened, list) }

/^\.\\" Members of / { structs = parameters(4) }
$1 == ".It" && ($2 == "Vt" || $2 == "Ft") { member() }

/^\.(It )?Dv / {
    for (field = 2; field <= NF; field++)
        if ($field ~ /^RF_/)
            print "constant", $field
}
