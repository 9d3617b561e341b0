// The grid of dates is one tab stop, and the arrow keys move between its cells.

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

document.addEventListener("keydown", (event) => {
  const table = event.target.closest(".dates")?.querySelector("table");
  if (!table || !(event.key in MOVES)) return;
  event.preventDefault();
  const cell = event.target.closest("td, th");
  if (!cell) return table.querySelector(".whole td:last-child a").focus();
  const [down, right] = MOVES[event.key];
  let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex];
  let next;
  // A step that has no run on a date has an empty cell, which is passed over.
  do next = table.rows[(row += down)]?.cells[(column += right)];
  while (next && !next.querySelector("a"));
  next?.querySelector("a").focus();
});

// The newest dates are on the right, which a narrow screen would otherwise hide.
document.querySelector(".dates")?.scrollTo({ left: 1e6 });
