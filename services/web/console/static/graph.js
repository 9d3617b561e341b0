// Draws a pipeline's graph from the JSON in the page, and repaints its steps whenever that changes.

const HEIGHT = 44;
const LONGEST_NAME = 32;
// Below this scale names cannot be read, so a larger graph opens on the step that matters most.
const READABLE = 0.7;
const FEW_STEPS = 30;
const URGENCY = ["failed", "running", "delivering", "queued"];

let view, port, picture, worker, laidOut, scale;
let text = "";
let shape = [];
let nodes = [];

function element(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

const shortened = (id) => (id.length > LONGEST_NAME ? `${id.slice(0, 12)}…${id.slice(-19)}` : id);

function update() {
  const fresh = document.getElementById("graph-data")?.textContent;
  if (!fresh || fresh === text) return;
  text = fresh;
  const data = JSON.parse(text);
  const isNewView = view !== document.getElementById("graph-view");
  const isNewShape = JSON.stringify(data.shape) !== JSON.stringify(shape);
  ({ shape, nodes } = data);
  if (isNewView) adopt(document.getElementById("graph-view"));
  if (isNewView || isNewShape) startLayout();
  else if (laidOut) paint();
}

function startLayout() {
  laidOut = null;
  worker?.terminate();
  worker = new Worker("/static/layout.js", { type: "module" });
  worker.onmessage = ({ data }) => draw(data);
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `600 13px ${getComputedStyle(port).fontFamily}`;
  const widths = shape.map(([id]) => Math.max(148, ruler.measureText(shortened(id)).width + 42));
  const question = { shape, widths, height: HEIGHT };
  worker.postMessage(question);
  // dagre recurses along a chain of steps, and a worker has less stack than the page.
  worker.onerror = async (event) => {
    event.preventDefault();
    try {
      const { layOut } = await import("./layout.js");
      if (event.target === worker) draw(layOut(question));
    } catch {
      const textContent = "This chain of steps is too long to lay out. The table below has them all.";
      port.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent }));
    }
  };
}

function curve({ from, to, points }, places) {
  const side = ({ x, y, width }, sign) => ({ x: x + (sign * width) / 2, y });
  const stops = [side(places[from], 1), ...points.slice(2, -2), side(places[to], -1)];
  const bends = stops.slice(1).map(({ x, y }, index) => {
    const middle = (stops[index].x + x) / 2;
    return `C${middle} ${stops[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return `M${stops[0].x} ${stops[0].y}${bends.join("")}m-5 -3l5 3l-5 3`;
}

function draw({ size, places, links }) {
  worker.terminate();
  for (const link of links) link.path = element("path", { d: curve(link, places) });
  const steps = places.map(({ x, y, width }, step) =>
    element(
      "a",
      { tabindex: -1 },
      element(
        "g",
        { transform: `translate(${x - width / 2} ${y - HEIGHT / 2})` },
        element("rect", { width, height: HEIGHT, rx: 7 }),
        element("rect", { class: "mark", x: 12, y: 12, width: 8, height: 8 }),
        element("text", { x: 28, y: 20 }, shortened(shape[step][0])),
        element("text", { class: "caption", x: 28, y: 35 }),
      ),
      element("title", {}, shape[step][0]),
    ),
  );
  picture = element("svg", { viewBox: `0 0 ${size.width} ${size.height}` });
  picture.append(element("g", {}, ...links.map((link) => link.path)), element("g", {}, ...steps));
  port.replaceChildren(picture);
  laidOut = { size, places, links, steps };
  paint();
  const first = Math.min(1, Math.max(port.clientWidth / size.width, READABLE));
  port.style.height = `${Math.max(size.height * first + 2, 120)}px`;
  zoom(Math.max(Math.min(first, port.clientHeight / size.height), READABLE));
  const urgent = URGENCY.map((wanted) => nodes.findIndex(([, status]) => status === wanted));
  select(urgent.find((step) => step >= 0) ?? 0);
}

function paint() {
  const set = (target, name, value) => target.getAttribute(name) === value || target.setAttribute(name, value);
  nodes.forEach(([href, status, caption, critical], index) => {
    const step = laidOut.steps[index];
    set(step, "href", href);
    set(step, "data-status", status);
    set(step, "aria-label", `${shape[index][0]}: ${caption}${critical ? ", on the critical path" : ""}`);
    const line = step.querySelector(".caption");
    if (line.textContent !== caption) line.textContent = caption;
  });
  for (const { from, to, path } of laidOut.links) {
    path.classList.toggle("critical", nodes[from][3] && nodes[to][3]);
  }
}

function zoom(wanted) {
  const before = scale ?? wanted;
  const x = (port.scrollLeft + port.clientWidth / 2) / before;
  const y = (port.scrollTop + port.clientHeight / 2) / before;
  scale = Math.min(wanted, 2);
  picture.setAttribute("width", Math.floor(laidOut.size.width * scale));
  picture.setAttribute("height", Math.floor(laidOut.size.height * scale));
  centre({ x, y });
}

function centre({ x, y }) {
  port.scrollTo(x * scale - port.clientWidth / 2, y * scale - port.clientHeight / 2);
}

// Only one step is a tab stop, so that Tab passes a thousand of them with one press.
function select(step) {
  picture.querySelector('[tabindex="0"]')?.setAttribute("tabindex", -1);
  laidOut.steps[step].setAttribute("tabindex", 0);
  centre(laidOut.places[step]);
  // In a small graph every link is easy to follow, and the critical path should stand out alone.
  if (shape.length > FEW_STEPS) lightLinks(step);
}

function lightLinks(step) {
  for (const { from, to, path } of laidOut.links) path.classList.toggle("lit", from === step || to === step);
}

// Left and right follow the links. Up and down stay in the column.
function neighbour(step, key) {
  const { places, links } = laidOut;
  const here = places[step];
  const inColumn = (sign) =>
    [...places.keys()].filter((each) => places[each].x === here.x && (places[each].y - here.y) * sign > 0);
  const choices = {
    ArrowLeft: () => shape[step][1],
    ArrowRight: () => links.filter((link) => link.from === step).map((link) => link.to),
    ArrowUp: () => inColumn(-1),
    ArrowDown: () => inColumn(1),
  }[key]?.();
  const distance = (each) => Math.hypot(places[each].x - here.x, places[each].y - here.y);
  return choices && (choices.toSorted((a, b) => distance(a) - distance(b))[0] ?? step);
}

function find(field, isNext) {
  const wanted = field.value.trim().toLowerCase();
  const matches = [...shape.keys()].filter((step) => wanted && shape[step][0].toLowerCase().includes(wanted));
  const found = new Set(matches);
  laidOut.steps.forEach((each, step) => each.classList.toggle("found", found.has(step)));
  const current = isNext ? laidOut.steps.findIndex((each) => each.tabIndex === 0) : -1;
  const step = matches.find((each) => each > current) ?? matches[0];
  const place = matches.length ? `${matches.indexOf(step) + 1} of ${matches.length}` : "No such step";
  view.querySelector("[role=status]").textContent = wanted && place;
  if (!matches.length) return;
  zoom(Math.max(scale, READABLE));
  select(step);
}

function adopt(fresh) {
  view = fresh;
  port = view.querySelector(".graph");
  const on = (target, type, listener) => target.addEventListener(type, (event) => laidOut && listener(event));
  const field = view.querySelector("input");
  on(field, "input", () => find(field, false));
  on(field, "keydown", ({ key }) => key === "Enter" && find(field, true));
  for (const button of view.querySelectorAll("[data-zoom]")) {
    on(button, "click", () => {
      const fit = Math.min(1, port.clientWidth / laidOut.size.width, port.clientHeight / laidOut.size.height);
      zoom({ in: scale * 1.4, out: Math.max(scale / 1.4, Math.min(fit, 0.3)), fit }[button.dataset.zoom]);
    });
  }
  on(port, "keydown", (event) => {
    const here = laidOut.steps.indexOf(event.target);
    const step = here < 0 ? undefined : neighbour(here, event.key);
    if (step === undefined) return;
    event.preventDefault();
    select(step);
    laidOut.steps[step].focus({ preventScroll: true });
  });
  on(port, "pointerover", ({ target }) => {
    const step = laidOut.steps.indexOf(target.closest("a"));
    // In a large graph they stay lit, so that they can be followed out of view.
    if (step >= 0 || shape.length <= FEW_STEPS) lightLinks(step);
  });
  on(port, "pointermove", ({ pointerType, buttons, movementX, movementY }) => {
    if (pointerType === "mouse" && buttons === 1) port.scrollBy(-movementX, -movementY);
  });
}

document.addEventListener("ontick:shown", update);
update();
