// @ts-check
// What the assistant says with a fork's corrected action. It starts as what was said with the old one.
import { el } from "./dom.js";
import { input } from "./play_form.js";

const PLACE = "{action}";

/**
 * @param {{text: string, reasoning: string}} said
 * @param {boolean} takesText False where the whole reply is the answer.
 * @param {import("./drafts.js").Draft} draft
 * @param {boolean} canReply Whether there is a box for a reply in words.
 * @returns {{node: HTMLElement | null, read: () => unknown}}
 */
export function wordsForm(said, takesText, draft, canReply = false) {
  const before = `Said before your action. ${canReply ? "A reply in the box below the conversation" : "A final answer"} takes its place.`;
  const about = said.text.includes(PLACE) ? `Your action goes where it says ${PLACE}.` : before;
  const fields = [said.reasoning && { name: "reasoning", kind: "text", required: true }, takesText && { name: "text", kind: "text", required: true, about }].filter(Boolean);
  const { node, read, save, load } = input({ kind: "object", required: true, fields }, said);
  if (draft.get() !== null) load(draft.get());
  const advice = said.text || said.reasoning ? "The assistant's words are kept. Change any that no longer fit." : "The assistant said nothing else here.";
  return { node: fields.length ? el(".play-fields.words", { oninput: () => draft.set(save()) }, el(".dim", advice), node) : null, read };
}
