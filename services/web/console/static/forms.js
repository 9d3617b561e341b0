// Sends a form with `data-draft` without leaving it, so that no failure loses what was typed, and
// no page in the history is the answer to a POST.

import * as drafts from "./drafts.js";
import "./job-form.js";
import { load } from "./live.js";

const FORM = "form[data-draft]";

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  // The header leaves the toast for the page that is opened next.
  const options = { method: "POST", body, headers: { "X-Ontick-Live": "1" } };
  const answer = await load(form.getAttribute("action"), options).catch(() => null);
  if (answer?.response.status === 401) return location.reload();
  if (answer?.response.redirected) {
    drafts.forget(form);
    return location.replace(answer.response.url);
  }
  form.ariaBusy = null;
  const fresh = answer?.page.querySelector(FORM);
  if (fresh) return replace(form, fresh, answer.page);
  if (answer?.problem) return complain(form, "Not done.", answer.problem);
  complain(form, "Not confirmed.", "The server did not answer. What you typed is still here.");
}

function replace(form, fresh, page) {
  if (fresh.dataset.draft === form.dataset.draft) {
    drafts.remember(fresh, drafts.typedFields(fresh));
  } else {
    // What was being edited has been removed, so this is now the form for a new one.
    drafts.forget(form);
    drafts.remember(fresh, fresh.elements);
    history.replaceState(null, "", fresh.getAttribute("action"));
    document.title = page.title;
    document.querySelector(".heading").replaceWith(page.querySelector(".heading"));
  }
  form.replaceWith(fresh);
  fresh.querySelector("[role=alert]")?.focus();
}

function complain(form, title, reason) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const alert = make("div", { className: "alert", role: "alert", tabIndex: -1 });
  alert.append(make("b", { textContent: title }), make("p", { textContent: reason }));
  form.querySelector("[role=alert]")?.remove();
  form.prepend(alert);
  alert.focus();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("action") === "/sign-out") {
    for (const key of drafts.draftKeys()) sessionStorage.removeItem(key);
  } else if (form.matches(FORM) && form.getAttribute("method") === "post") {
    event.preventDefault();
    send(form, event.submitter);
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches(FORM)) drafts.remember(target.form, [target]);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest(`${FORM} a`);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const form = link.closest(FORM);
  if (link.hasAttribute("data-discard")) {
    drafts.forget(form);
  } else if (link.hasAttribute("data-same-draft")) {
    event.preventDefault();
    drafts.expectSameDraft(form);
    location.replace(link.href);
  } else if (link.closest("[role=alert]") && link.hash) {
    // Following it would add a step to the history, which Back would have to undo.
    event.preventDefault();
    document.getElementById(link.hash.slice(1)).focus();
  }
});

document.addEventListener("keydown", (event) => {
  const isChord = event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat;
  if (isChord && event.target.form?.matches(FORM)) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

for (const form of document.querySelectorAll(FORM)) {
  // On a slow connection, typing can begin before this script has arrived.
  const texts = [...form.querySelectorAll("input:not([type]), textarea")];
  const flat = (text) => text.replace(/[\r\n]/g, "");
  const typed = texts.filter((field) => flat(field.value) !== flat(field.defaultValue));
  if (typed.length) drafts.remember(form, typed);
  drafts.restore(form);
}
