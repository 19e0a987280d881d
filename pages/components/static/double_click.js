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

const SLOW_CLICK_MILLISECONDS = 1500;
const SAME_PLACE_PIXELS = 2;

/** The last click that pressed a button. */
let last = { x: 0, y: 0, at: -Infinity, label: "", button: /** @type {Element | null} */ (null) };

/**
 * A slow second click is no double click to the browser, but it too was meant for the button that was there before.
 * @param {MouseEvent} event
 * @param {Element} pressed
 */
function hitsAnotherButton(event, pressed) {
  const hasMoved = Math.hypot(event.clientX - last.x, event.clientY - last.y) > SAME_PLACE_PIXELS;
  const isSoon = event.timeStamp - last.at < SLOW_CLICK_MILLISECONDS;
  return isSoon && !hasMoved && pressed !== last.button && pressed.textContent !== last.label;
}

/** @param {MouseEvent} event */
function onClick(event) {
  const pressed = event.target instanceof Element && event.target.closest("button");
  // A click that a key or a script made has no count, and no place.
  if (!pressed || event.detail === 0) return;
  if (event.detail > 1 || hitsAnotherButton(event, pressed)) return dropOnButton(event);
  last = { x: event.clientX, y: event.clientY, at: event.timeStamp, label: pressed.textContent, button: pressed };
}

export function dropSecondClicks() {
  addEventListener("click", onClick, true);
  // Enter clicks a button again and again while it is held.
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && dropOnButton(event), true);
}
