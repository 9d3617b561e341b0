// The look of PDF and PNG reports. render.py supplies the page.
#let report = json(bytes(sys.inputs.page))
#let muted = rgb("#667080")
#let scripts = (
  "Arabic", "Hebrew", "Devanagari", "Bengali", "Tamil", "Thai", "CJK SC", "Symbols",
)

#set document(title: report.title)
#set text(
  font: ("Noto Sans", ..scripts.map(script => "Noto Sans " + script), "Noto Color Emoji", "Noto Emoji"),
  size: report.font_size * 1pt,
  fill: rgb("#1c222b"),
  hyphenate: false,
  // A ligature would be found by a search as one strange letter.
  ligatures: false,
  cjk-latin-spacing: none,
)
#set par(leading: 0.6em)

#set page(
  paper: "a4",
  flipped: report.sideways,
  margin: (x: 36pt, top: 40pt, bottom: 48pt),
  footer: text(7.5pt, muted, grid(
    columns: (1fr, auto),
    column-gutter: 2em,
    block(height: 1em, clip: true, outset: (top: 4pt), report.title),
    context counter(page).display((at, total) => [Page #at of #total], both: true),
  )),
) if report.paged
#set page(width: report.width * 1pt + 48pt, height: auto, margin: 24pt) if not report.paged

// A paragraph runs the way of its first letter.
#let starts-rtl = regex("^\P{L}*[\p{Arabic}\p{Hebrew}]")
#let directed(value) = if value.contains(starts-rtl) { text(dir: rtl, value) } else { value }
#let shown(cell) = {
  if cell == none { text(muted, "—") }
  else if cell.len() > 100 and cell.contains(starts-rtl) { align(right, directed(cell)) }
  else { directed(cell) }
}

#block(below: 10pt, text(17pt, weight: "bold", directed(report.heading)))
#block(below: 16pt, text(8.5pt, muted, report.byline))

#if report.notes.len() > 0 {
  block(
    fill: rgb("#fff5dc"),
    stroke: (left: 2pt + rgb("#e08a1e")),
    inset: 7pt,
    below: 14pt,
    text(8.5pt, report.notes.join(" ")),
  )
}

#if report.chart != none {
  let chart = report.chart
  let svg = (
    "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 ", str(chart.width), " ",
    str(chart.height), "'>", chart.shapes, "</svg>",
  )
  block(below: 14pt, breakable: false, {
    set text(chart.font_size * 1pt, rgb(chart.ink))
    for label in chart.labels {
      // A box with no size, from which the text hangs out at its anchor.
      let side = (start: left, middle: center, end: right).at(label.anchor)
      let pin = box(width: 0pt, height: 0pt, place(bottom + side, box(
        width: 400pt,
        align(side, directed(label.text)),
      )))
      place(dx: label.x * 1pt, dy: label.y * 1pt, rotate(if label.slanted { -45deg } else { 0deg }, pin))
    }
    image(bytes(svg.join()), format: "svg", width: chart.width * 1pt)
  })
}

#for (number, part) in report.parts.enumerate() {
  if report.parts.len() > 1 {
    let first = if number == 0 { 1 } else { part.columns.at(1) + 1 }
    block(above: 20pt, below: 8pt, sticky: true, text(muted)[
      Columns #first to #(part.columns.last() + 1) of #report.column_count
    ])
  }
  grid(
    columns: part.widths.map(width => width * 1pt),
    align: part.numeric.map(numeric => top + if numeric { right } else { left }),
    inset: (x: 0.55em, y: 0.55em),
    fill: (_, y) => if y == 0 { rgb("#e8edf4") } else if calc.even(y) { rgb("#f5f7f9") },
    grid.header(
      ..part.names.map(name => align(bottom, text(weight: "semibold", directed(name)))),
      grid.hline(stroke: 0.6pt + muted),
    ),
    ..part.cells.map(shown),
    grid.hline(stroke: 0.4pt + rgb("#c9ced6")),
  )
}

#if report.empty { block(above: 12pt, text(muted)[The query returned no rows.]) }
