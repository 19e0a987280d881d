// Rewrites one assistant message of an episode that has no environment to go back to.
import { get, post } from "./api.js";
import { el, fill } from "./dom.js";
import { draftOf } from "./drafts.js";
import { form, input } from "./play_form.js";
import { storedNote } from "./play_stored.js";
import { transcript } from "./transcript.js";

const CALL = { kind: "object", fields: [{ name: "name", kind: "text", required: true }, { name: "arguments", kind: "json", required: true }] };

const fieldsOf = (message) => [
  ...(message.reasoning ? [{ name: "reasoning", kind: "text" }] : []),
  { name: "content", kind: "text", required: true },
  { name: "tool_calls", kind: "list", item: CALL },
];

export async function editor(root, { episode, step }, database, reviewer, reason) {
  const problem = el(".banner.error", { role: "alert", hidden: true });
  const complain = (text) => (fill(problem, text).hidden = !text);
  const stage = el(".panel.stage");
  const body = el("fieldset.play-body");
  fill(root, el(".play-page", stage, el(".panel.play-side", problem, body)));
  const found = await get("play/message", { episode, step }).catch((error) => void complain(error.message));
  if (!found) return;

  async function save(written, draft) {
    if (body.disabled) return;
    body.disabled = true;
    try {
      const id = await post("play/edit", { episode, step, reviewer, message: { role: "assistant", ...written } });
      draft.clear();
      complain("");
      fill(body, storedNote(id, null, episode, found.pairs));
    } catch (error) {
      complain(error.message);
    }
    body.disabled = false;
  }

  fill(stage, transcript(found.before, { focus: found.before.length - 1, extras: () => null }));
  stage.scrollTop = stage.scrollHeight;
  fill(
    body,
    reason && el(".dim", reason),
    el("div", el("b", "Rewrite the assistant's next message."), " The copy ends with it, and is marked as edited."),
    form(input({ kind: "object", required: true, fields: fieldsOf(found.message) }, found.message), "Save the copy", save, complain, draftOf(database, "edit", episode, step)),
  );
}
