import { button, el } from "./dom.js";

/** A modal dialog, which Escape closes. */
export function openDialog(root, title, ...content) {
  const close = button("Close", () => dialog.close(), "esc");
  const dialog = el("dialog", { onclose: () => dialog.remove(), "aria-label": title }, el(".row", el("b.grow", title), close), content);
  root.append(dialog);
  dialog.showModal();
  return dialog;
}
