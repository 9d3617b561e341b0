// Asks the server what the job as typed would do, and fills in the agent from the saved query.

let timer;
let asked = 0;

async function preview(form) {
  const number = ++asked;
  const body = new URLSearchParams(new FormData(form));
  body.set("preview", "yes");
  const sent = fetch(form.getAttribute("action"), { method: "POST", body });
  const notes = await sent
    .then((response) => (response.ok ? response.json() : Promise.reject()))
    .catch(() => ({ cron: { text: "This could not be checked just now.", tone: "hint" } }));
  if (number !== asked) return;
  for (const line of form.querySelectorAll("[data-hint]")) {
    const name = line.id.replace(/-note$/, "");
    // What a save said of a field stays until that field is changed.
    if (line.matches(".mistake:not([data-outdated])") && !notes[name]) continue;
    if (!notes[name] && name === "agent" && !("outdated" in line.dataset)) continue;
    const { text, tone } = notes[name] ?? { text: line.dataset.hint, tone: "hint" };
    // Writing the same text again would have a screen reader repeat it.
    if (line.textContent !== text) line.textContent = text;
    line.className = tone;
    line.dataset.outdated = "";
    document.getElementById(name).ariaInvalid = String(tone === "mistake");
  }
}

function chooseAgent(form, wanted) {
  const select = form.querySelector("#agent");
  if (![...select.options].some((each) => each.value === wanted)) {
    select.add(new Option(`${wanted} — you may not use it`, wanted));
  }
  select.value = wanted;
  select.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", ({ target }) => {
  const form = target.closest("form[data-preview]");
  if (!form) return;
  const agent = target.name === "query" && target.selectedOptions[0].dataset.agent;
  if (agent) chooseAgent(form, agent);
  if (target.name === "agent") form.querySelector("#barred")?.remove();
  document.getElementById(`${target.id}-note`)?.setAttribute("data-outdated", "");
  clearTimeout(timer);
  timer = setTimeout(preview, 200, form);
});
