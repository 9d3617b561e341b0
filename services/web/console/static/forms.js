// Checks a cron field as it is typed, and fills in the agent from the saved query.

for (const input of document.querySelectorAll("input[data-cron]")) {
  const verdict = document.getElementById(`${input.id}-note`);
  let timer;
  const check = async () => {
    const text = input.value;
    const response = await fetch(`/cron?${new URLSearchParams({ cron: text })}`).catch(() => null);
    const found = response?.ok ? await response.json() : null;
    if (text !== input.value) return;
    const wrong = found?.valid === false;
    verdict.textContent = found?.text ?? "This could not be checked just now.";
    verdict.className = wrong ? "mistake" : "hint";
    input.ariaInvalid = String(wrong);
  };
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, 150);
  });
}

const query = document.querySelector("select#query");
query?.addEventListener("change", () => {
  const agent = document.querySelector("select#agent");
  // An agent that this user may not use is not in the list, so the choice is left open.
  agent.value = query.selectedOptions[0].dataset.agent || "default";
});
