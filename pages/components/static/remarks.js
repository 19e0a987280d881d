// What reviewers have said about an episode: the strip under its heading, and the dialog that adds to it.
import { blind, inSight, isOwn, standingAnswers } from "./blind.js";
import { branchOrigin } from "./branches.js";
import { openDialog } from "./dialog.js";
import { button, clip, el, longText } from "./dom.js";
import { draftOf } from "./drafts.js";
import { qualityChips } from "./quality.js";

const standing = (replay) => inSight(replay?.judgements ?? []).filter((said) => !said.undone_at);
const who = (said) => el("bdi", said.reviewer, said.source === "model" && " (model)");

function tags(replay) {
  const found = new Set();
  for (const { kind, value } of standing(replay)) {
    if (kind === "tag") value.startsWith("-") ? found.delete(value.slice(1)) : found.add(value);
  }
  return [...found];
}

export function standingLabels(replay) {
  const votes = new Map(standing(replay).filter((said) => said.kind === "label").map((said) => [`${said.source}:${said.of_try}:${said.reviewer}`, said]));
  return [...votes.values()].filter((said) => said.value !== "none");
}

function origin({ parent, fork_step: step, meta, parent_deleted: deleted }) {
  const text = `${meta.edited ? "Edited" : "Forked"} from #${parent}`;
  return deleted ? el("span.dim", `${text}, which was deleted`) : el("a", { href: `/review?episode=${parent}&step=${step + 1}` }, text);
}

const draftFor = (item, review) => draftOf(review.settings.database, "remarks", item.id);

function answerChips(replay, review) {
  const answers = standingAnswers(replay?.judgements ?? []);
  const title = review.answering.rubric?.title;
  const version = (said) => +said.rubric.split("@")[1];
  const isOutdated = (said) => answers.some((other) => other.rubric.split("@")[0] === said.rubric.split("@")[0] && version(other) > version(said));
  const drawn = (said) => {
    const about = [said.rubric, said.note, said.quote && `“${said.quote}”`].filter(Boolean).join("\n");
    const place = said.step != null && button(`step ${said.step + 1}`, () => (said.of_try ? review.tree.goToStep(said.step, said.quote) : review.replay.goTo(said.step, said.quote)), null, { className: "rb-link" });
    return el("span", { title: about }, ` · ${said.question}: `, el("b", said.value), place);
  };
  const shown = answers.filter((said) => (title ? said.rubric === title && !isOwn(said) : !isOutdated(said)));
  return [...Map.groupBy(shown, (said) => `${said.source}:${said.reviewer}`).values()].map((theirs) => el("span.chip.answers", who(theirs[0]), theirs.map(drawn)));
}

export function remarks(item, review) {
  const replay = item?.replay;
  const note = standing(replay).findLast((said) => said.note && said.kind !== "answer");
  const remove = (model) => button("✕", () => review.judging.removeModelLabel(item, model), null, { "aria-label": `Remove the label of ${model}`, title: "Remove this label" });
  return [
    item && draftFor(item, review).get() && el("span.chip.unsure", "unsaved draft"),
    !blind.on && qualityChips(replay?.quality),
    replay?.parent && !replay.branch && origin(replay),
    replay && branchOrigin(replay),
    replay?.forks?.length === 1 && el("a", { href: `/review?episode=${replay.forks[0]}` }, `Fork #${replay.forks[0]}`),
    replay?.forks?.length > 1 && el("a", { href: `/review?${new URLSearchParams({ q: `parent:${replay.id} branch:none` })}` }, `${replay.forks.length} forks`),
    standingLabels(replay).map((said) => el(`span.chip.${said.value}`, who(said), `: ${said.value}`, item.root && !said.of_try && " (this part)", said.source === "model" && remove(said.reviewer))),
    answerChips(replay, review),
    tags(replay).map((tag) => el("bdi.chip", `#${tag.replace(/^#+/, "")}`)),
    note && el("span.note", { title: clip(note.note, 2000) }, who(note), ": ", el("bdi", clip(note.note, 300))),
  ];
}

function history(replay) {
  const line = (said) => [
    el("dt", new Date(said.created_at * 1000).toLocaleString(), el("div", who(said))),
    el(said.undone_at ? "dd.undone" : "dd", said.kind, " ", said.question && `${said.rubric} ${said.question}: `, el("bdi", said.value), said.step != null && ` on step ${said.step + 1}`, said.undone_at && " (undone)", said.note && longText(said.note), said.quote && longText(`“${said.quote}”`, ".text.dim")),
  ];
  return replay?.judgements.length ? el("dl.fields", inSight(replay.judgements).toReversed().map(line)) : null;
}

export function openRemarks(review, item, focus) {
  const { root, judging } = review;
  const draft = draftFor(item, review);
  const note = el("textarea", { rows: 3, placeholder: "A note. Enter saves it.", "aria-label": "Note", dir: "auto" });
  const tagBox = el("input.grow", { value: tags(item.replay).join(" "), placeholder: "Tags, with spaces between them", "aria-label": "Tags" });
  const stored = tagBox.value;
  note.value = draft.get()?.note ?? "";
  tagBox.value = draft.get()?.tags ?? stored;
  function keep() {
    const changedTags = tagBox.value === stored ? null : tagBox.value;
    if (note.value.trim() || changedTags !== null) draft.set({ note: note.value, tags: changedTags });
    else draft.clear();
    review.draw();
  }
  async function save(event) {
    event.preventDefault();
    const before = tags(item.replay);
    const after = [...new Set(tagBox.value.split(/[\s,]+/).map((tag) => (before.includes(tag) ? tag : tag.replace(/^[#-]+/, ""))).filter(Boolean))];
    const changes = [...after.filter((tag) => !before.includes(tag)), ...before.filter((tag) => !after.includes(tag)).map((tag) => `-${tag}`)];
    draft.clear();
    const taken = note.value.trim() || changes.length ? judging.addRemarks(item, note.value.trim(), changes) : true;
    dialog.close();
    // What the server refuses is a draft again.
    if (await taken) [note.value, tagBox.value] = ["", stored];
    if (note.value || tagBox.value !== stored) keep();
    else review.draw();
  }
  note.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) save(event);
  };
  const form = el("form.stack", { onsubmit: save, oninput: keep }, note, el(".row", tagBox, button("Save", null, null, { type: "submit", className: "rb-primary" })));
  const dialog = openDialog(root, `Notes and tags of episode ${item.id}`, form, history(item.replay));
  (focus === "tags" ? tagBox : note).focus();
}
