# Turns the Markdown of docs/ into the body of a man page. A table becomes a list, which suits a narrow screen.

function replaced(text, old, new,    at, done) {
  for (done = ""; (at = index(text, old)) > 0; text = substr(text, at + length(old)))
    done = done substr(text, 1, at - 1) new
  return done text
}

function escaped(text) {
  text = replaced(replaced(text, "\\", "\\e"), "-", "\\-")
  text = replaced(replaced(text, "'", "\\(aq"), "\"", "\\(dq")
  return replaced(replaced(text, "^", "\\(ha"), "~", "\\(ti")
}

function inline(text,    link, target, count, parts, part, done) {
  while (match(text, /\[[^][]*\]\([^()]*\)/)) {
    link = substr(text, RSTART + 1, RLENGTH - 2)
    target = substr(link, index(link, "](") + 2)
    link = substr(link, 1, index(link, "](") - 1)
    sub(/#.*/, "", target)
    if (target != "" && target != link) link = link " (" target ")"
    text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
  }
  count = split(escaped(text), parts, "`")
  for (part = 1; part <= count; part++) {
    if (part % 2 == 0) {
      done = done "\\fB" parts[part] "\\fR"
      continue
    }
    gsub(/\*\*/, "", parts[part])
    while (match(parts[part], /\*[a-z]+\*/))
      parts[part] = substr(parts[part], 1, RSTART - 1) "\\fI" substr(parts[part], RSTART + 1, RLENGTH - 2) \
                    "\\fR" substr(parts[part], RSTART + RLENGTH)
    done = done parts[part]
  }
  return done
}

function say(text) { print "\\&" text }

function cells_of(line, cells,    count, cell) {
  count = split(replaced(substr(line, 2), "\\|", "\001"), cells, "|") - 1
  for (cell = 1; cell <= count; cell++) {
    gsub(/^ +| +$/, "", cells[cell])
    cells[cell] = replaced(cells[cell], "\001", "|")
  }
  return count
}

function table_row(    cells, count, cell, first, label) {
  count = cells_of($0, cells)
  if (cells[1] != "") row_name = cells[1]
  first = titles[2] == "key" ? 3 : 2
  print ".TP"
  say(inline(row_name (first == 3 ? " " cells[2] : "") (owner != "" ? " in " owner : "")))
  for (cell = first; cell <= count; cell++) {
    if (cells[cell] == "") continue
    label = count == 2 || titles[cell] ~ /^(meaning|does|)$/ ? "" : "\\fI" inline(titles[cell]) ":\\fR "
    say(label inline(cells[cell]))
    print ".br"
  }
}

/^ *```/ { print (in_code = !in_code) ? ".PP\n.RS 4\n.nf" : ".fi\n.RE"; block = ""; next }
in_code { say(escaped($0)); next }
/^ *$/ { block = ""; next }
/^##? / { sub(/^#+ /, ""); gsub(/`/, ""); print ".SH \"" escaped(toupper($0)) "\""; block = "text"; next }
/^###+ / { sub(/^#+ /, ""); gsub(/`/, ""); print ".SS \"" escaped($0) "\""; block = "text"; next }
/^\| *:?---/ { next }
/^\|/ {
  if (block == "table") { table_row(); next }
  cells_of($0, titles)
  owner = titles[1] ~ /^key of / ? substr(titles[1], 8) : ""
  block = "table"
  next
}
/^- / { print ".IP \\(bu 2"; say(inline(substr($0, 3))); block = "list"; next }
/^[0-9]+\. / { print ".IP " $1 " 4"; say(inline(substr($0, length($1) + 2))); block = "list"; next }
{
  if (block == "") print ".PP"
  block = "text"
  sub(/^ +/, "")
  say(inline($0))
}
