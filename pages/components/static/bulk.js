// Labelling, tagging or deleting everything that matches the filter. The count always comes first.
import { get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, el, fill, plural } from "./dom.js";
import { outbox } from "./outbox.js";

export async function openBulk(review) {
  const { where } = review.queue;
  await outbox.saved();
  const total = await get("count", { where });
  const all = plural(total, "episode");
  if (!total) return review.say("No episode matches this filter.", true);
  const toAll = (fields) => {
    dialog.close();
    review.judging.toAll(fields, total);
  };
  const tag = el("input.grow", { placeholder: "A tag", "aria-label": "Tag for all", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    toAll({ kind: "tag", value: tag.value.trim() });
  };
  async function remove() {
    fill(danger, "Deleting…");
    const outcome = await post("delete", { where, expected: total }).then(() => [`Deleted ${all}.`], (error) => [error.message, true]);
    dialog.close();
    await review.open(where);
    review.say(...outcome);
  }
  const confirm = () => fill(danger, el("span.grow.error", "This cannot be undone. Their labels go too; frozen datasets stay whole."), button(`Delete ${all}`, remove, null, { className: "rb-bad" }));
  const danger = el(".row", button("Delete…", confirm));
  const dialog = openDialog(
    review.root,
    `All ${all} that match`,
    el("code", where || "(no filter)"),
    el(".row", ["good", "bad", "unsure"].map((value) => button(`Label all ${value}`, () => toAll({ kind: "label", value }), null, { className: `rb-${value}` }))),
    el("form.row", { onsubmit }, tag, button("Tag all", null, null, { type: "submit" })),
    danger,
  );
}
