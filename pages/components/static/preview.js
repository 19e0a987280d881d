// The first rows of an export, as conversations.
import { chat } from "./chat.js";
import { el, fill, fold, json } from "./dom.js";

export function mount(root, { rows }) {
  fill(root, rows.map((row, at) => el(".panel.preview", chat(row.messages), fold(`Row ${at + 1} as JSON`, () => json(row)))));
}
