// Labelling, tagging or deleting everything that matches the filter. The count always comes first.
import { get, newKey, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, count, el, fill, plural } from "./dom.js";
import { outbox } from "./outbox.js";

export async function openBulk(review) {
  const shown = review.queue.where;
  await outbox.saved();
  const { where, total, tries = total, below = 0 } = await get("selection", { where: shown });
  const hasParts = tries < total || below > 0 || review.queue.items.some((item) => item.root);
  const all = plural(total, "episode");
  if (!total) return review.say("No episode matches this filter.", true);
  const problem = el(".banner.error", { role: "alert", hidden: true });

  /** A refusal leaves the dialog open, with what was typed. */
  async function send(path, fields, report) {
    choices.disabled = true;
    try {
      const answer = await post(path, { where, batch: newKey(), reviewer: review.judging.reviewer, ...fields });
      if (path === "delete") review.judging.noteDeletion();
      else review.judging.forgetGuesses();
      dialog.close();
      await review.open(shown);
      review.say(report(answer));
    } catch (error) {
      choices.disabled = false;
      fill(problem, error.message).hidden = false;
      if (!dialog.open) review.say(error.message, true);
      else if (fields.kind === "tag") tag.focus();
    }
  }
  const toAll = (kind, value, did) =>
    send("judge", { kind, value }, ({ episodes }) => {
      const asked = kind === "label" ? tries : total;
      const named = (number) => (asked < total ? `${count(number)} whole ${number === 1 ? "try" : "tries"}` : plural(number, "episode"));
      const others = episodes < asked ? ` The other ${named(asked - episodes)} no longer matched, or had not ended.` : "";
      return `${did(named(episodes))}${others}${episodes ? " Press z to undo." : ""}`;
    });
  const label = (value) => toAll("label", value, (some) => `Gave ${some} your label ${value}.`);
  const withdraw = () => toAll("label", "none", (some) => `Withdrew any label of yours from ${some}.`);
  const unjudge = () =>
    send("remove-model-labels", {}, ({ episodes }) => (episodes ? `Removed models' labels from ${plural(episodes, "episode")}. Press z to undo.` : "None of them has a model's label."));
  const tag = el("input.grow", { placeholder: "A tag, or -tag to remove it", "aria-label": "Tag for all", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    const value = tag.value.trim().replace(/^(-?)#+/, "$1");
    toAll("tag", value, (some) => (value.startsWith("-") ? `Took any tag ${value.slice(1)} from ${some}.` : `Gave ${some} the tag ${value}.`));
  };
  const remove = () => send("delete", { expected: total + below }, (deleted) => `Deleted ${plural(deleted, "episode")}.`);
  const confirm = () => fill(danger, el("span.grow.error", below > 0 && `A try goes whole, so this includes ${plural(below, "episode")} that the filter does not match. `, "This cannot be undone. Their labels go too; frozen datasets stay whole. ", el("code", "rollbook compact"), " takes the last of their text out of the file."), button(`Delete ${plural(total + below, "episode")}`, remove, null, { className: "rb-bad" }));
  const danger = el(".row", button("Delete…", confirm));
  const choices = el(
    "fieldset.stack",
    hasParts && el(".dim", "A label goes to each try once, and holds for all of its working parts."),
    el(".row", ["good", "bad", "unsure"].map((value) => button(`Label all ${value}`, () => label(value), null, { className: `rb-${value}` }))),
    el(".row", button("Withdraw my labels", withdraw), button("Remove models' labels", unjudge)),
    el("form.row", { onsubmit }, tag, button("Tag all", null, null, { type: "submit" })),
    danger,
  );
  const dialog = openDialog(review.root, total === 1 ? "The episode that matches" : `All ${all} that match`, el("code", shown || "(no filter)"), choices, problem);
}
