// Keeps what is typed into a form with `data-draft` in the tab's storage, until it is saved or
// discarded. So it outlasts Back, a reload, a change of kind and the end of the session.

const PREFIX = "ontick-draft ";

export const draftKeys = () => Object.keys(sessionStorage).filter((key) => key.startsWith(PREFIX));
const keyOf = (form) => PREFIX + form.dataset.draft;
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
const fieldOf = (form, name) => form.querySelector(`[name="${CSS.escape(name)}"]`);

function update(form, change) {
  const draft = JSON.parse(sessionStorage.getItem(keyOf(form))) ?? { typed: {}, seen: {} };
  change(draft);
  sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
}

// `seen` tells the server what each field held when it was opened, so that it can tell whether
// someone else has changed it since. A restored field must bring its own along.
const seenIn = (form) =>
  Object.fromEntries((form.elements.seen?.value ?? "").split(" ").map((each) => each.split(":")));

export function remember(form, fields) {
  const seen = seenIn(form);
  update(form, (draft) => {
    for (const field of fields) {
      if (!field.name || ["hidden", "submit", "password"].includes(field.type)) continue;
      draft.typed[field.name] = valueOf(field);
      draft.seen[field.name] = seen[field.name];
    }
  });
}

export function typedFields(form) {
  const names = Object.keys(JSON.parse(sessionStorage.getItem(keyOf(form)))?.typed ?? {});
  return names.map((name) => fieldOf(form, name)).filter(Boolean);
}

export const forget = (form) => sessionStorage.removeItem(keyOf(form));
export const expectSameDraft = (form) => update(form, (draft) => (draft.expected = true));

export function restore(form) {
  const draft = JSON.parse(sessionStorage.getItem(keyOf(form)));
  if (!draft) return;
  const seen = seenIn(form);
  const restored = typedFields(form).filter((field) => {
    const value = draft.typed[field.name];
    const offered = !field.options || [...field.options].some((each) => each.value === value);
    return offered && value !== valueOf(field);
  });
  for (const field of restored) {
    field[field.type === "checkbox" ? "checked" : "value"] = draft.typed[field.name];
    seen[field.name] = draft.seen[field.name];
    field.closest("details")?.setAttribute("open", "");
  }
  if (form.elements.seen) {
    form.elements.seen.value = Object.entries(seen).map((each) => each.join(":")).join(" ");
  }
  if (draft.expected) {
    update(form, (kept) => delete kept.expected);
    form.querySelector("[data-same-draft][aria-current]")?.focus();
  } else if (restored.length) {
    form.prepend(notice(form));
  }
  if (restored.length) form.dispatchEvent(new Event("input", { bubbles: true }));
}

function notice(form) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const line = make("p", { className: "restored row", role: "status" });
  const button = make("button", { type: "button", className: "small", textContent: "Start over" });
  button.addEventListener("click", () => {
    forget(form);
    location.reload();
  });
  line.append("What you had typed here is back. It has not been saved.", button);
  return line;
}
