// What reviewers have said about an episode: the strip under its heading, and the dialog that adds to it.
import { openDialog } from "./dialog.js";
import { button, clip, el, longText } from "./dom.js";
import { qualityChips } from "./quality.js";

const standing = (replay) => (replay?.judgements ?? []).filter((said) => !said.undone_at);
const who = (said) => el("bdi", said.reviewer, said.source === "model" && " (model)");

function tags(replay) {
  const found = new Set();
  for (const { kind, value } of standing(replay)) {
    if (kind === "tag") value.startsWith("-") ? found.delete(value.slice(1)) : found.add(value);
  }
  return [...found];
}

export function remarks(replay) {
  const votes = new Map(standing(replay).filter((said) => said.kind === "label").map((said) => [`${said.source}:${said.reviewer}`, said]));
  const note = standing(replay).findLast((said) => said.note);
  return [
    qualityChips(replay?.quality),
    replay?.parent && el("a", { href: `/review?episode=${replay.parent}&step=${replay.fork_step + 1}` }, `${replay.meta.edited ? "Edited" : "Forked"} from #${replay.parent}`),
    [...votes.values()].map((said) => said.value !== "none" && el(`span.chip.${said.value}`, who(said), `: ${said.value}`)),
    tags(replay).map((tag) => el("bdi.chip", `#${tag}`)),
    note && el("span.grow", who(note), ": ", el("bdi", clip(note.note, 300))),
  ];
}

function history(replay) {
  const line = (said) => [
    el("dt", new Date(said.created_at * 1000).toLocaleString(), el("div", who(said))),
    el(said.undone_at ? "dd.undone" : "dd", said.kind, " ", el("bdi", said.value), said.step != null && ` on step ${said.step + 1}`, said.undone_at && " (undone)", said.note && longText(said.note)),
  ];
  return replay?.judgements.length ? el("dl.fields", replay.judgements.toReversed().map(line)) : null;
}

export function openRemarks(root, item, judging, focus) {
  const note = el("textarea", { rows: 3, maxLength: 20_000, placeholder: "A note. Enter saves it.", "aria-label": "Note", dir: "auto" });
  const tagBox = el("input.grow", { value: tags(item.replay).join(" "), placeholder: "Tags, with spaces between them", "aria-label": "Tags" });
  function save(event) {
    event.preventDefault();
    const before = tags(item.replay);
    const after = [...new Set(tagBox.value.split(/[\s,]+/).map((tag) => tag.replace(/^[#-]+/, "")).filter(Boolean))];
    const changes = [...after.filter((tag) => !before.includes(tag)), ...before.filter((tag) => !after.includes(tag)).map((tag) => `-${tag}`)];
    for (const value of changes) judging.add(item, { kind: "tag", value });
    if (note.value.trim()) judging.add(item, { kind: "note", note: note.value.trim() });
    dialog.close();
  }
  note.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) save(event);
  };
  const form = el("form.stack", { onsubmit: save }, note, el(".row", tagBox, button("Save", null, null, { type: "submit", className: "rb-primary" })));
  const dialog = openDialog(root, `Notes and tags of episode ${item.id}`, form, history(item.replay));
  (focus === "tags" ? tagBox : note).focus();
}
