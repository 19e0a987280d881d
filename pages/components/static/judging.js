// A reviewer's acts. Each changes the screen at once and names its episode, so speed cannot misplace it.
import { newKey } from "./api.js";
import { plural } from "./dom.js";
import { outbox } from "./outbox.js";

const NAME_KEY = "rollbook-reviewer";

export class Judging {
  #done = [];

  constructor(review) {
    this.review = review;
  }

  get reviewer() {
    return localStorage[NAME_KEY] || this.review.settings.reviewer;
  }

  set reviewer(name) {
    localStorage[NAME_KEY] = name.trim();
  }

  label(label) {
    const { review } = this;
    const item = this.#current();
    if (!item) return;
    this.#send(item, "label", "judge", { value: label });
    review.relabel(item, label === "none" ? null : label);
    const last = review.queue.complete && item === review.queue.items.at(-1);
    review.say(`#${item.id} is ${item.label ?? "unlabelled"}.${last ? " That was the last episode." : ""}`);
    review.go(review.queue.at + (label === "none" ? 0 : 1));
  }

  toggleMark() {
    const { episode, frame } = this.review.replay;
    const item = this.#current();
    if (!item || !episode?.steps[frame]) return this.review.say("Go to a step to mark it.", true);
    const value = episode.marks[frame] === "skip" ? "keep" : "skip";
    this.#send(item, "mark", "judge", { kind: "mark", value, step: frame });
    episode.marks[frame] = value;
    this.review.say(`Step ${frame + 1} is ${value === "skip" ? "kept out of" : "kept for"} training.`);
    this.review.replay.refresh();
  }

  /** A note or a tag. */
  add(item, fields) {
    this.#send(item, fields.kind, "judge", fields);
    item.replay?.judgements.push({ reviewer: this.reviewer, created_at: Date.now() / 1000, ...fields });
    this.review.draw();
  }

  pick(item, other, better) {
    this.#send(item, "pick", "pick", { other, better });
  }

  /** The same for every episode that matches the filter. */
  toAll(fields, total) {
    const { where } = this.review.queue;
    this.#send(null, `${fields.kind} on ${plural(total, "episode")}`, "judge", { where, ...fields });
    this.review.open(where).then(() => this.review.say(`Gave ${plural(total, "episode")} the ${fields.kind} ${fields.value}. Press z to undo.`));
  }

  async undo() {
    const { review } = this;
    if (!this.#done.length) return review.say("There is nothing to undo.");
    const { item, batch, what, before } = this.#done.pop();
    outbox.send("undo", { id: item?.id, batch });
    const at = review.queue.items.findIndex(({ id }) => id === item?.id);
    if (at < 0) await review.open(review.queue.where, item?.id);
    else {
      review.relabel(review.queue.items[at], before);
      review.go(at);
    }
    review.say(`Undid your ${what}${item ? ` on #${item.id}` : ""}.`);
  }

  #current() {
    const item = this.review.queue?.current;
    return item?.status === "running" ? this.review.say("This episode is still being played.", true) : item;
  }

  #send(item, what, path, fields) {
    const batch = newKey();
    outbox.send(path, { id: item?.id, batch, reviewer: this.reviewer, ...fields });
    this.#done.push({ item, batch, what, before: item?.label });
  }
}
