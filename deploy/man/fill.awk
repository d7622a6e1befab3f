# awk -v version=VERSION -f fill.awk OUTPUT TEMPLATE
# OUTPUT is that of `offloadd --help` or `offloadd settings`. Its parts replace the template's
# lines @COMMANDS@, @FLAGS@ and @SETTINGS@.

function escaped(text) {
    gsub(/\\/, "&e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text
}

# Markdown's code and emphasis become fonts, and links their text.
function styled(text,    pieces, count, i, result) {
    while (match(text, /\[`[^]]*\]\([^)]*\)/))
        text = substr(text, 1, RSTART - 1) link_text(substr(text, RSTART, RLENGTH)) \
               substr(text, RSTART + RLENGTH)
    count = split(escaped(text), pieces, "`")
    for (i = 1; i <= count; i++) {
        while (i % 2 && sub(/\*/, "\\fI", pieces[i]))
            sub(/\*/, "\\fR", pieces[i])
        result = result (i % 2 ? pieces[i] : "\\fB" pieces[i] "\\fR")
    }
    return result
}

function link_text(link) {
    return substr(link, 2, index(link, "](") - 2)
}

function add(line) {
    parts[part] = parts[part] line "\n"
}

function add_row(    cells, count) {
    count = split(substr($0, 3, length($0) - 4), cells, / \| /)
    add(".TP\n" styled(cells[1]) "\n" styled(cells[count]))
    if (count == 4)
        add(".br\n" styled("Takes " cells[3] ". Default: " cells[2] "."))
}

function add_markdown() {
    if (/^```/)
        add((verbatim = !verbatim) ? ".PP\n.RS\n.nf" : ".fi\n.RE")
    else if (verbatim)
        add(escaped($0))
    else if (/^## /)
        add(".SH " toupper(substr($0, 4)))
    else if (/^\|-/)
        in_table = 1
    else if (/^\| / && in_table)
        add_row()
    else if (/^- /)
        add(".IP \\(bu 2\n" styled(substr($0, 3)))
    else if (/^[^|]/)
        add(".PP\n" styled($0))
    if (/^$/)
        in_table = 0
}

# The help's descriptions start in column 22.
function add_help(    term) {
    term = substr($0, 3, 19)
    sub(/ +$/, "", term)
    add(".TP\n\\fB" escaped(term) "\\fR\n" escaped(substr($0, 22)))
}

NR != FNR && ($0 in parts) { printf "%s", parts[$0]; next }
NR != FNR                  { sub(/@VERSION@/, version); print; next }
/^(Commands|Flags):$/      { part = "@" toupper(substr($0, 1, length($0) - 1)) "@"; next }
/^# Settings$/             { part = "@SETTINGS@"; next }
part == "@SETTINGS@"       { add_markdown(); next }
part && /^  /              { add_help() }
