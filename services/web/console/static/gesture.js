// One gesture is one action. For as long as a double click can last, no button takes a second press
// from a pointer that has not moved, or from a key pressed again. Nor does a button that has only
// just arrived under the pointer. This outlasts a change of page, and no button need ask for it.
// A button that sends nothing, such as a zoom, may be pressed as fast as anyone likes.

{
  const SETTLE_MS = 600;
  const MOVED_PX = 12;
  const KEY = "ontick-gesture";
  const root = document.documentElement;
  let pointer = null;
  let settling = null;
  let pointedAt = null;
  let timer;

  const settle = (gesture) => {
    clearTimeout(timer);
    settling = gesture;
    // forms.css makes buttons ignore the pointer while this is set.
    root.classList.toggle("settling", Boolean(gesture));
    if (!gesture) return sessionStorage.removeItem(KEY);
    sessionStorage.setItem(KEY, JSON.stringify(gesture));
    timer = setTimeout(release, Math.min(gesture.until - Date.now(), SETTLE_MS));
  };
  const begin = () => settle({ ...pointer, until: Date.now() + SETTLE_MS });
  const release = () => {
    settle(null);
    pointedAt = underPointer();
  };

  // What a click would do now. A row's button keeps its label when another row takes its place.
  const underPointer = () => {
    const button = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("button");
    return button?.form ? `${button.value} ${button.form.elements.target?.value}` : null;
  };

  const on = (type, listener) => addEventListener(type, listener, { capture: true });
  const track = (event) => {
    pointer = { x: event.clientX, y: event.clientY };
    if (!settling) pointedAt = underPointer();
    else if (!(Math.hypot(pointer.x - settling.x, pointer.y - settling.y) <= MOVED_PX)) release();
  };
  on("pointermove", track);
  on("pointerdown", track);
  // A second click that falls through a button must not take the focus from it, or select text.
  on("mousedown", (event) => settling && event.preventDefault());
  on("click", (event) => {
    if (settling && event.target.closest("form button, [popovertarget]")) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else if (event.target.closest("button, a")) {
      begin();
    }
  });
  on("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") release();
    else if (event.repeat && event.target.matches("button, a")) event.preventDefault();
  });
  on("input", release);

  new MutationObserver(() => {
    const now = settling ? null : underPointer();
    if (now && now !== pointedAt) begin();
  }).observe(root, { subtree: true, childList: true, attributeFilter: ["value", "hidden"] });

  const carried = JSON.parse(sessionStorage.getItem(KEY));
  if (carried?.until > Date.now()) settle(carried);
}
