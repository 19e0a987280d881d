// @ts-check
// Streamlit replaces a box whose stored text has changed, as when a job improves a prompt. Python has not heard
// what was being typed in it, so that is carried over to the new box here.
import { optionOf } from "./page_url.js";

/**
 * @param {HTMLTextAreaElement} old
 * @param {HTMLTextAreaElement} box
 */
function carryOver(old, box) {
  box.focus();
  box.select();
  // As an edit, since React takes no notice of a value that is only set.
  document.execCommand(old.value ? "insertText" : "delete", false, old.value);
  box.setSelectionRange(old.selectionStart, old.selectionEnd);
}

export function keepTypingOn() {
  /** @type {{box: HTMLTextAreaElement, option: string, path: string} | null} */
  let typing = null;
  addEventListener("input", ({ target: box }) => {
    const option = box instanceof HTMLTextAreaElement && optionOf(box);
    typing = option ? { box, option, path: location.pathname } : null;
  });
  addEventListener("focusout", ({ target }) => {
    // A box also loses the focus by being removed, which shows only afterwards.
    setTimeout(() => {
      if (typing?.box === target && typing.box.isConnected && document.activeElement !== target) typing = null;
    });
  });
  new MutationObserver(() => {
    if (!typing || typing.box.isConnected || typing.path !== location.pathname) return;
    const { box: old, option } = typing;
    const box = [...document.querySelectorAll("textarea")].find((each) => optionOf(each) === option);
    if (!box) return;
    typing = null;
    carryOver(old, box);
  }).observe(document.body, { childList: true, subtree: true });
}
