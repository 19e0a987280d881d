// Keyboard shortcuts. A binding is {keys, does, action}, with `repeats` if holding the key may repeat it.
import { el } from "./dom.js";

const NAMES = { " ": "space", ArrowLeft: "←", ArrowRight: "→" };

function isTyping(target) {
  return target.isContentEditable || target.matches("textarea, select, input:not([type=range], [type=checkbox])");
}

export function bindKeys(bindings, signal) {
  // A button keeps no focus after a click, so that space still plays instead of clicking it again.
  addEventListener("click", (event) => event.detail && event.target.closest?.(".rb button")?.blur(), { signal });
  addEventListener(
    "keydown",
    (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
      if (isTyping(event.target)) return event.key === "Escape" && event.target.blur();
      if (event.key === " " && event.target.matches("button, summary, input[type=checkbox]")) return;
      const binding = bindings.find(({ keys }) => keys.includes(event.key.length === 1 ? event.key.toLowerCase() : event.key));
      if (!binding) return;
      event.preventDefault();
      event.stopPropagation();
      if (!event.repeat || binding.repeats) binding.action();
    },
    { signal, capture: true },
  );
}

export const keyTable = (bindings) =>
  el("dl.fields", bindings.map(({ keys, does }) => [el("dt", keys.map((key) => el("kbd", NAMES[key] ?? key))), el("dd", does)]));
