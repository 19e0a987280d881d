// The first rows of an export, as conversations.
import { bubble, chat } from "./chat.js";
import { el, fill, fold, json } from "./dom.js";

function draw({ data, messages }) {
  if (data.chosen) return [chat(data.prompt), el(".subhead.good", "Chosen"), bubble(data.chosen[0]), el(".subhead.bad", "Rejected"), bubble(data.rejected[0])];
  return messages.length ? [chat(messages), "label" in data && el(".subhead", `Label: ${data.label}`)] : json(data);
}

export function mount(root, { rows }) {
  fill(root, rows.map((row, at) => el(".panel.preview", draw(row), fold(`Row ${at + 1} as JSON`, () => json(row.data)))));
}
