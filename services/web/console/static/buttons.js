// Sends each form once. One marked `data-in-place` changes the page that it is on, with a toast.

import { load, showResult } from "./live.js";

function expire(toast) {
  const later = (ms) => setTimeout(() => (isInUse() ? later(2000) : toast.remove()), ms);
  const isInUse = () => toast.matches(":has(a:hover, a:focus)");
  toast.addEventListener("click", (event) => event.target === toast && toast.remove());
  later(toast.classList.contains("bad") ? 15_000 : 6000);
}

function addToast(toast) {
  document.getElementById("toasts").append(toast);
  expire(toast);
}

function complain(textContent) {
  addToast(Object.assign(document.createElement("p"), { className: "toast bad", textContent }));
}

async function act(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  // Not `form.action`, which is the button of that name.
  const url = form.getAttribute("action");
  try {
    const { response, page, problem } = await load(url, { method: "POST", body });
    if (response.status === 401) return location.reload();
    if (response.ok) showResult(page);
    else complain(problem ?? `The server answered with status ${response.status}.`);
    page.querySelectorAll(".toast").forEach(addToast);
  } catch {
    complain("The server does not answer.");
  }
  form.ariaBusy = null;
}

document.addEventListener(
  "submit",
  (event) => {
    const form = event.target;
    if (form.getAttribute("method") !== "post") return;
    if (form.ariaBusy) {
      event.preventDefault();
      return event.stopPropagation();
    }
    form.ariaBusy = "true";
    if (!form.hasAttribute("data-in-place")) return;
    event.preventDefault();
    act(form, event.submitter);
  },
  { capture: true },
);

// Back can restore a page just as it was left, which is with its form still being sent.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
// Back to a page that answered a POST then asks for it afresh, where the browser would show an error.
history.replaceState(history.state, "");
document.querySelectorAll(".toast").forEach(expire);
