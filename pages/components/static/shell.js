// @ts-check
// What every page needs from the browser. It draws nothing.
import { revealAnswers } from "./answers.js";
import { sleep } from "./api.js";
import { dropSecondClicks } from "./double_click.js";
import { takeDropsAnywhere } from "./drop_anywhere.js";
import { watchOverGame } from "./kept_game.js";
import { followMissedLinks } from "./missed_link.js";
import { isTypedAhead, showOptions, watchTyping } from "./page_url.js";
import { keepTypingOn } from "./typing_on.js";

const OVERTAKING = "[data-testid=stPageLink] a, [data-testid=stFormSubmitButton] button";
const PATIENCE_MILLISECONDS = 3000;

/** Streamlit forgets what was typed into a select box when it is left without Enter. */
function enterTypedChoices() {
  /** @type {HTMLInputElement | null} */
  let box = null;
  function enter() {
    const typedIn = box;
    box = null;
    if (typedIn?.value) typedIn.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", code: "Enter", bubbles: true, cancelable: true }));
  }
  addEventListener("input", ({ target }) => {
    box = target instanceof HTMLInputElement && target.role === "combobox" ? target : null;
  });
  addEventListener(
    "keydown",
    ({ key }) => {
      if (key === "Tab") enter();
      else if (key === "Enter" || key === "Escape") box = null;
    },
    true,
  );
  addEventListener(
    "pointerdown",
    ({ target }) => {
      if (target instanceof Element && target.closest("[role=listbox]")) box = null;
      else if (target !== box) enter();
    },
    true,
  );
}

/** A link or a form's button can overtake the text that was typed just before, so its click waits for that. */
function letTypingGoFirst() {
  let passing = false;
  /** @param {MouseEvent} event */
  async function hold(event) {
    const target = event.target instanceof Element && event.target.closest(OVERTAKING);
    if (passing || !(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || !isTypedAhead()) return;
    event.preventDefault();
    event.stopPropagation();
    for (let waited = 0; isTypedAhead() && waited < PATIENCE_MILLISECONDS; waited += 20) await sleep(20);
    passing = true;
    target.click();
    passing = false;
  }
  addEventListener("click", hold, true);
}

dropSecondClicks();
enterTypedChoices();
letTypingGoFirst();
followMissedLinks();
watchTyping();
keepTypingOn();
watchOverGame();
revealAnswers();
takeDropsAnywhere();

/**
 * @param {HTMLElement} root
 * @param {import("./page_url.js").Known} known
 */
export function mount(root, known) {
  root.hidden = true;
  // Streamlit gives its theme only to components, and a bar that lies over the page needs the page's colour.
  document.documentElement.style.setProperty("--page", getComputedStyle(root).getPropertyValue("--st-background-color"));
  showOptions(known);
}
