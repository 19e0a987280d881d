// The first rows of an export, as conversations.
import { el, fill, fold, json } from "./dom.js";
import { tokenView } from "./token_view.js";
import { transcript } from "./transcript.js";
import { unreadParts } from "./unread.js";

const conversation = (messages) => transcript(messages, { focus: 0, extras: () => null, marksTrained: true });

function draw({ tokens, ...row }) {
  if (!tokens) return asChat(row);
  if (tokens.refusal) return [el(".banner.error", `Not shown as tokens, since ${tokens.refusal}.`), asChat(row)];
  const chatView = fold("As a conversation", () => el("div", asChat(row)));
  return [row.data.chosen && el(".facts.dim", "With the longer of its two answers"), tokenView(tokens), chatView];
}

function asChat({ data, messages, answers }) {
  if (answers) return [conversation(messages), el(".subhead.good", "Chosen"), conversation(answers.chosen), el(".subhead.bad", "Rejected"), transcript(answers.rejected, { focus: 0, extras: () => " · trained against" })];
  return messages.length ? [conversation(messages), "label" in data && el(".subhead", `Label: ${data.label}`)] : json(data);
}

export function mount(root, { rows }) {
  fill(root, rows.map((row, at) => el(".panel.preview", { tabIndex: 0, role: "region", "aria-label": `Row ${at + 1}` }, row.facts && el(".facts.dim", row.facts.join(" · ")), unreadParts({ unread: row.unread, meta: row.data.meta }), draw(row), fold(`Row ${at + 1} as JSON`, () => json(row.data)))));
}
