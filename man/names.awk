# Prints "page name" for each name in the NAME section of each mdoc page. The first name is the page's own.
$1 == ".Sh" {
    in_names = $2 == "NAME"
    page = ""
}

in_names && $1 == ".Nm" {
    if (page == "")
        page = $2
    print page, $2
}
