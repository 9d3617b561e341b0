// Fills a run's log, follows it while the run goes on, and searches it.

const FOLLOW_MS = 500;
const RETRY_MS = 3000;
// A browser slows down with many more lines on the page than this. A search covers them all.
const SHOWN = 2000;
// A pipeline's log can be a thousand steps' logs, so only its end is held in memory.
const KEPT = 200_000;

let log;

class Log {
  lines = [];
  matches = [];
  count = 0;
  shown = SHOWN;
  state = "Loading…";

  constructor(section) {
    this.source = section.dataset.log;
    this.runId = section.dataset.run;
    this.view = section.querySelector("#log-view");
    this.port = this.view.querySelector(".log");
    this.list = this.port.querySelector("ol");
    this.earlier = this.port.querySelector("button");
    this.field = this.view.querySelector("input");
    this.clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium", timeZone: this.view.dataset.zone });
    this.field.oninput = () => this.search();
    this.earlier.onclick = () => this.showEarlier();
    this.search();
    this.follow();
  }

  async follow() {
    const url = new URL(this.source, location.href);
    for (;;) {
      const page = await this.fetch(url);
      if (log !== this) return;
      this.state = !page ? "The log could not be fetched. Trying again…" : page.ended ? "" : "Following…";
      if (page) url.searchParams.set("after", page.cursor);
      this.add(page?.lines ?? []);
      if (page?.ended) return;
      const pause = !page || document.hidden ? RETRY_MS : page.more ? 50 : FOLLOW_MS;
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  async fetch(url) {
    const response = await fetch(url, { signal: AbortSignal.timeout(30_000) }).catch(() => null);
    return response?.ok ? response.json().catch(() => null) : null;
  }

  add(lines) {
    const fresh = [];
    for (const line of lines) {
      const step = line.run_id === this.runId ? "" : `[${line.job_id}] `;
      const retry = line.attempt > 1 && !this.source.includes("attempt=") ? `[attempt ${line.attempt}] ` : "";
      const kept = { number: ++this.count, at: line.at, text: step + retry + line.text, cut: line.cut_bytes };
      this.lines.push(kept);
      if (this.isMatch(kept)) fresh.push(kept);
    }
    this.matches = this.matches.concat(fresh).slice(-KEPT);
    this.lines.splice(0, this.lines.length - KEPT);
    const { scrollHeight, scrollTop, clientHeight } = this.port;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 30;
    this.list.append(...fresh.slice(-SHOWN).map((line) => this.row(line)));
    // Lines are not taken away from under someone who has scrolled up to read them.
    if (!isAtEnd && fresh.length <= SHOWN) this.shown = Math.min(this.shown + fresh.length, 10 * SHOWN);
    if (fresh.length > SHOWN) this.shown = SHOWN;
    for (let extra = this.list.childElementCount - this.shown; extra > 0; extra--) this.list.firstChild.remove();
    this.describe();
    if (isAtEnd && fresh.length) this.port.scrollTop = this.port.scrollHeight;
  }

  isMatch(line) {
    return !this.pattern || line.text.search(this.pattern) >= 0;
  }

  search() {
    const literal = this.field.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    this.pattern = literal && new RegExp(`(${literal})`, "i");
    this.matches = this.lines.filter((line) => this.isMatch(line));
    this.shown = SHOWN;
    this.list.replaceChildren(...this.matches.slice(-SHOWN).map((line) => this.row(line)));
    this.describe();
    this.port.scrollTop = this.port.scrollHeight;
  }

  showEarlier() {
    const end = this.matches.length - this.list.childElementCount;
    const first = this.list.firstChild;
    this.list.prepend(...this.matches.slice(Math.max(0, end - SHOWN), end).map((line) => this.row(line)));
    this.shown = this.list.childElementCount;
    this.describe();
    this.port.scrollTop = first.offsetTop - 40;
  }

  row({ number, at, text, cut }) {
    const make = (name, textContent) => Object.assign(document.createElement(name), { textContent });
    const row = document.createElement("li");
    // These two are drawn by the style sheet, so that copied lines do not include them.
    Object.assign(row.dataset, { number, at: this.clock.format(new Date(at)) });
    row.classList.toggle("cut", Boolean(cut));
    const parts = this.pattern ? text.split(this.pattern) : [text];
    row.append(...parts.map((part, index) => (index % 2 ? make("mark", part) : part)));
    return row;
  }

  describe() {
    const total = `${this.count.toLocaleString("en")} line${this.count === 1 ? "" : "s"}`;
    const found = this.pattern ? `${this.matches.length.toLocaleString("en")} of ${total}` : total;
    const dropped = this.count > KEPT ? ", of which the earliest are only in the download" : "";
    const nothing = this.state ? "" : "This run wrote nothing, or its log has expired.";
    const said = [this.count ? found + dropped : nothing, this.state].filter(Boolean);
    this.view.querySelector(".tools span").textContent = said.join(" · ");
    this.earlier.hidden = this.matches.length <= this.list.childElementCount;
    this.port.hidden = !this.count;
  }
}

// When a step of a pipeline fails, the page changes to that step's log.
function update() {
  const section = document.getElementById("log");
  if (section && section.dataset.log !== log?.source) log = new Log(section);
}

document.addEventListener("ontick:shown", update);
update();
