// Keeps the page current by fetching it again and patching only what differs, so that focus,
// selection, open panels and half-typed fields all stay as they are.

const QUICK_MS = 1000;
const CALM_MS = 3000;
// Attributes that are set here in the browser, which the server knows nothing of.
const OURS = new Set(["open", "aria-busy"]);
// Every action increases this, so that a slow response to an earlier request is not shown.
let epoch = 0;
let timer;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (!OURS.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!OURS.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  // What has gone is removed first: the rest then need not move, which would drop their focus.
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const keyed = new Map([...old.children].filter((each) => each.id).map((each) => [each.id, each]));
  let cursor = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    // Nor should a row move just to get ahead of the white space that another left behind.
    while (node.id && cursor?.nodeType === Node.TEXT_NODE) cursor = drop(cursor);
    const alike = cursor && !cursor.id && cursor.nodeName === node.nodeName;
    const match = node.id ? keyed.get(node.id) : alike && cursor;
    if (match && match === cursor) cursor = cursor.nextSibling;
    else old.insertBefore(match || node, cursor);
    if (match) patch(match, node);
  }
  while (cursor) cursor = drop(cursor);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function show(page) {
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) patch(region, fresh);
  }
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("ontick:shown"));
}

export async function load(url, options) {
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page, problem: page.getElementById("problem")?.textContent };
}

const quietly = (url) =>
  load(url, { headers: { "X-Ontick-Live": "1" }, signal: AbortSignal.timeout(150_000) });

function setStale(reason) {
  const notice = document.getElementById("stale");
  notice.textContent = reason ? `Not updating: ${reason}` : "";
}

async function refresh() {
  const began = epoch;
  if (!document.hidden) {
    try {
      const { response, page, problem } = await quietly(location.href);
      if (response.status === 401) return location.reload();
      if (began === epoch && response.ok) show(page);
      setStale(response.ok ? "" : (problem ?? response.statusText));
    } catch {
      setStale("the server does not answer.");
    }
  }
  schedule();
}

function schedule() {
  clearTimeout(timer);
  if (!document.querySelector("main[data-live]")) return;
  timer = setTimeout(refresh, document.querySelector(".status.active") ? QUICK_MS : CALM_MS);
}

// Shows the page that an action has answered with.
export function showResult(page) {
  epoch += 1;
  show(page);
  schedule();
  document.querySelectorAll("[data-source]").forEach(fill);
}

// A slow part of a page, such as the forecast, comes by itself and more rarely.
async function fill(part) {
  const began = epoch;
  clearTimeout(part.timer);
  if (!document.hidden || !part.dataset.filled) {
    const { page, problem } = await quietly(part.dataset.source).catch(() => ({}));
    if (began !== epoch) return;
    const content = page?.getElementById("part");
    if (content) patchChildren(part, content);
    else part.firstElementChild.textContent = problem ?? "The server does not answer.";
    part.dataset.filled = "yes";
  }
  part.timer = setTimeout(fill, 30_000, part);
}

// After Back, a browser puts back what was last typed, but the rows are those of the address.
addEventListener("pageshow", () => {
  setTimeout(() => document.querySelectorAll("form[data-keep]").forEach((form) => form.reset()));
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && document.querySelector("main[data-live]")) refresh();
});
document.querySelectorAll("[data-source]").forEach(fill);
schedule();
