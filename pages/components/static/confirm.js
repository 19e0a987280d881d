// @ts-check
// Asks before work is lost.
import { openDialog } from "./dialog.js";
import { button, el } from "./dom.js";

/**
 * Resolves to whether the user agreed. Enter and Escape both say no.
 * @param {HTMLElement} root
 * @param {string} question
 * @param {string} loss What would be lost.
 * @param {string} yes The label of the button that agrees.
 * @returns {Promise<boolean>}
 */
export function confirmLoss(root, question, loss, yes) {
  const keep = button("Keep it", () => dialog.close());
  const agree = button(yes, () => dialog.close("yes"), null, { className: "rb-bad" });
  const dialog = openDialog(root, question, el(".text", loss), el(".row", keep, agree));
  keep.focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
