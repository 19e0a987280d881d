// @ts-check
// Brings what a click has started into the window.

/** @param {HTMLElement} root */
export function mount(root) {
  root.closest(".st-key-started-run")?.scrollIntoView({ block: "start" });
}
