// @ts-check
// A double click on a button counts as one click. Its second half would otherwise act again, on the next move or
// episode, or press whatever button has taken the first one's place.

/** Buttons that only move the view, which people press quickly on purpose. */
const REPEATABLE = "[data-repeats], .rb-jumps button, .rb-pager button";

/** @param {Event} event */
function dropOnButton(event) {
  const pressed = event.target instanceof Element && event.target.closest("button");
  if (!pressed || pressed.matches(REPEATABLE)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (event.type === "click" && pressed.closest(".rb")) pressed.blur();
}

export function dropSecondClicks() {
  addEventListener("click", (event) => event.detail > 1 && dropOnButton(event), true);
  // Enter clicks a button again and again while it is held.
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && dropOnButton(event), true);
}
