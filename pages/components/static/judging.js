// A reviewer's acts. Each changes the screen at once and names its episode, so speed cannot misplace it.
// What is said about an act is the server's answer to it.
import { newKey } from "./api.js";
import { blind } from "./blind.js";
import { plural } from "./dom.js";
import { outbox } from "./outbox.js";
import { standingLabels } from "./remarks.js";
import { reviewerName } from "./reviewer.js";

const MARKED = { skip: "is kept out of training", keep: "is kept for training, whatever the estimate" };

function labelReport(item, given, reviewer, answer) {
  const id = item.root ?? item.id;
  if (!answer.labels) return episodeReport(id, given, reviewer, answer);
  const ofTry = { label: answer.labels[id], judgements: answer.judgements.filter((said) => said.of_try) };
  const labels = Object.values(answer.labels);
  const apart = blind.on ? 0 : labels.filter((label) => label !== ofTry.label).length;
  const whole = apart ? `That holds for the whole try, but for ${plural(apart, "part")} labelled apart.` : `That holds for the whole try, with its ${plural(labels.length - 1, "part")}.`;
  return `${episodeReport(id, given, reviewer, ofTry)} ${whole}`;
}

function episodeReport(id, given, reviewer, answer) {
  if (blind.on) return given === "none" ? `#${id} has no label of yours.` : `You said ${given} for #${id}.`;
  if ((answer.label ?? "none") === given) return `#${id} is ${answer.label ?? "unlabelled"}.`;
  const others = standingLabels(answer).filter((said) => said.reviewer !== reviewer || said.source === "model");
  const people = others.filter((said) => said.source === "person");
  const voices = (people.length ? people : others).map((said) => `${said.reviewer} says ${said.value}`).join(", ");
  if (given !== "none") return `You said ${given}, but #${id} is ${answer.label}: ${voices}.`;
  return `#${id} has no label of yours, and is still ${answer.label}: ${voices}.${people.length ? "" : " The ✕ on a model's label removes it."}`;
}

export class Judging {
  /** This tab's guess at what an undo will take back, so that the next key already lands on that episode. */
  #done = [];

  constructor(review) {
    this.review = review;
  }

  get reviewer() {
    return reviewerName(this.review.settings.reviewer);
  }

  label(label) {
    const { review, reviewer } = this;
    const item = this.#current();
    if (!item) return;
    if (label !== "none" && review.hasRunOut("label")) return review.say(`#${item.id} is the last episode, and keeps your label. To change it, press x or z first.`, true);
    const last = review.queue.complete && review.queue.entry === review.queue.items.at(-1) ? " That was the last episode." : "";
    this.#send(item, "judge", { value: label }, (answer) => labelReport(item, label, reviewer, answer) + last);
    for (const each of item.root ? review.queue.inTryOf(item) : [item]) each.ownLabel = label === "none" ? undefined : label;
    if (label !== "none") review.relabel(item, label);
    if (label === "none") review.go(review.queue.at);
    else review.goOn("label");
  }

  /** Whether there was an episode to answer about. */
  answer(rubric, question, value) {
    const item = this.#current();
    if (!item) return false;
    this.#send(item, "answer", { rubric, question, value }, () => (value === "none" ? `Withdrew your answer to ${question} for #${item.root ?? item.id}.` : `#${item.root ?? item.id}, ${question}: ${value}.`));
    item.replay?.judgements.push({ kind: "answer", reviewer: this.reviewer, created_at: Date.now() / 1000, rubric, question, value });
    this.review.draw();
    return true;
  }

  /** Gives the step this mark, or takes it away again. */
  toggleMark(mark) {
    const { replay } = this.review;
    const { episode, frame } = replay;
    const item = this.#current();
    if (!item) return;
    if (!episode?.steps[frame]) return this.review.say("Go to a step to mark it.", true);
    const marked = replay.stepsOfMessage.filter((step) => episode.marks[step] === mark);
    const value = marked.length ? "none" : mark;
    for (const step of marked.length ? marked : [frame]) {
      this.#send(item, "judge", { kind: "mark", value, step }, ({ marks }) => `Step ${step + 1} of #${item.id} ${MARKED[marks[step]] ?? "has no mark"}.`);
      episode.marks[step] = value;
    }
    replay.refresh();
    replay.reveal();
  }

  /** A note and changes of tags, as one act. Resolves to whether the server took them. */
  addRemarks(item, note, tags) {
    const ofTag = (tag) => (tag.startsWith("-") ? `Took the tag ${tag.slice(1)} from #${item.id}.` : `Gave #${item.id} the tag ${tag}.`);
    const taken = this.#send(item, "remarks", { note, tags }, () => [note && `Saved the note on #${item.id}.`, ...tags.map(ofTag)].filter(Boolean).join(" "));
    const said = [...(note ? [{ kind: "note", note }] : []), ...tags.map((value) => ({ kind: "tag", value }))];
    item.replay?.judgements.push(...said.map((each) => ({ reviewer: this.reviewer, created_at: Date.now() / 1000, ...each })));
    this.review.draw();
    return taken;
  }

  pick(item, other, better) {
    const report = better === "neither" ? `#${item.id} and #${other} are equal.` : `#${better === "this" ? item.id : other} is the better one.`;
    this.#send(item, "pick", { other, better }, () => report);
  }

  removeModelLabel(item, model) {
    this.#send(item, "remove-model-labels", { model }, ({ episodes, label }) => `${episodes ? "Removed the" : "There was no"} label of ${model}. #${item.id} is ${label ?? "unlabelled"}.`);
  }

  /** After an act on many episodes, of which this tab can guess nothing. */
  forgetGuesses() {
    this.#done = [];
  }

  /** Otherwise the next undo would take back whatever came before the deletion. */
  noteDeletion() {
    this.#done = [{ deletion: true }];
  }

  async undo() {
    const { review } = this;
    const guess = this.#done.pop();
    if (guess?.deletion) return review.say("A deletion cannot be undone. Press z again to undo what you did before it.", true);
    const sent = outbox.send("undo", { id: guess?.id, batch: newKey(), reviewer: this.reviewer });
    review.say("");
    const at = review.queue?.items.findIndex(({ id }) => id === guess?.entry);
    const item = at >= 0 && review.queue.known.find(({ id }) => id === guess.id);
    if (item) {
      if (guess.isLabel) review.relabel(item, guess.before);
      review.go(at);
      if (item !== review.queue.current) review.openPart(item);
      review.answering.returnTo(guess.question);
    }
    const { answer } = await sent;
    if (!answer || review.signal.aborted) return;
    const { undone, said } = answer;
    const asGuessed = item && undone?.episodes === 1 && [item.id, item.root].includes(undone.episode);
    if (undone && !asGuessed) {
      this.forgetGuesses();
      await review.open(review.queue?.where ?? "", undone.episodes === 1 ? undone.episode : null, undone.step);
    }
    review.say(said);
  }

  #current() {
    const item = this.review.queue?.current;
    if (item?.deleted) return this.review.say(`There is no episode ${item.id}. Press j for the next.`, true);
    return item?.status === "running" ? this.review.say("This episode has not ended yet.", true) : item;
  }

  async #send(item, path, fields, report) {
    const guess = { id: item.id, entry: this.review.queue.entry?.id, isLabel: path === "judge" && !fields.kind, before: item.label, question: fields.question };
    this.#done.push(guess);
    this.review.say("");
    const { answer } = await outbox.send(path, { id: item.id, batch: newKey(), reviewer: this.reviewer, ...fields });
    if (answer) this.review.say(report(answer));
    else this.#done = this.#done.filter((other) => other !== guess);
    return Boolean(answer);
  }
}
