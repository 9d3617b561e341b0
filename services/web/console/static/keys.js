// "/" searches, "g" then a letter goes to a page, and "j" and "k" move through a table's rows.

let leader = 0;

function step(by) {
  const links = [...document.querySelectorAll("tbody tr")]
    .map((row) => row.querySelector("a, summary, button"))
    .filter(Boolean);
  const here = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[here < 0 ? 0 : here + by]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea, select")) return;
  const led = event.timeStamp < leader;
  leader = event.key === "g" ? event.timeStamp + 1500 : 0;
  if (led) {
    [...document.querySelectorAll("nav a")].find((link) => link.dataset.key === event.key)?.click();
  } else if (event.key === "/" && document.getElementById("search")) {
    event.preventDefault();
    document.getElementById("search").focus();
  } else if (event.key === "j" || event.key === "k") {
    step(event.key === "j" ? 1 : -1);
  }
});
