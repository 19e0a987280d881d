// The episodes that match a filter, loaded well ahead of the reviewer so that no key waits for the server.
// An episode stays in the queue when a label takes it out of the filter, so nothing shifts under the keys.
// A try is in it once, and any of its parts can be open in its place.
import { get, post } from "./api.js";
import { outbox } from "./outbox.js";

const PAGE = 300;
const REPLAYS_AHEAD = 60;
const REPLAYS_BEHIND = 100;
const isSmall = (item) => item.tokens < 5000 && item.steps <= 50;

export class Queue {
  items = [];
  at = 0;
  complete = false;
  fromTop = true;
  part = null;
  #parts = new Map();
  #extending = null;
  #requested = new Set();

  constructor(where, onchange, onerror) {
    Object.assign(this, { where, onchange, onerror });
  }

  get entry() {
    return this.items[this.at];
  }

  get current() {
    return this.part ?? this.entry;
  }

  get tree() {
    return this.entry?.replay?.tree;
  }

  /** The entries, and the parts that have been opened. */
  get known() {
    return [...this.items, ...this.#parts.values()];
  }

  /** The known episodes that share this one's label. */
  inTryOf(item) {
    return this.known.filter((other) => (other.root ?? other.id) === (item.root ?? item.id));
  }

  /** Takes a line of the entry's tree. */
  openPart(line) {
    this.part = line.id === this.entry.id ? null : this.#partFor(line);
    if (this.part) this.part.place = this.at;
    const tree = this.tree ?? [];
    const at = tree.findIndex(({ id }) => id === line.id);
    const near = [line, ...tree.slice(Math.max(0, at - 1), at + 2).filter(isSmall)];
    const kept = new Set(near.filter(({ id }) => id !== this.entry.id).map((each) => this.#partFor(each)));
    for (const part of this.#parts.values()) if (part.replay && !kept.has(part) && !this.items.includes(part)) this.#forget(part);
    for (const part of kept) if (!this.#requested.has(part)) this.#request([part], this.items.includes(part));
  }

  #partFor(line) {
    if (!this.#parts.has(line.id)) this.#parts.set(line.id, this.items.find(({ id }) => id === line.id) ?? { ...line });
    return this.#parts.get(line.id);
  }

  /** Starts at the episode `id` when one is given, even if it does not match. */
  async open(id) {
    [this.pointers] = await Promise.all([get("pointers", { where: this.where }), this.#extend()]);
    if (!id) return;
    this.at = this.items.findIndex((item) => item.id === id);
    if (this.at >= 0) return;
    this.at = 0;
    const [wanted] = await get("episodes", { where: `id:${id}` });
    // In its own place, so that no key can label another episode that is taken for this one.
    if (!wanted) return void this.items.unshift({ id, deleted: true, status: "missing", policy: "" });
    const entries = wanted.branch ? await get("episodes", { where: `${this.where} try:${id}`, folded: true, limit: 1000 }) : [];
    const entry = entries.find((each) => each.id === id) ?? entries[0] ?? wanted;
    this.at = this.items.findIndex((item) => item.id === entry.id);
    if (this.at < 0) {
      Object.assign(this, { at: 0, items: [entry], complete: false, fromTop: false });
      await this.#extend();
    }
    if (entry.id !== id) this.openPart(wanted);
  }

  move(at) {
    const from = this.at;
    this.at = Math.min(Math.max(0, at), Math.max(0, this.items.length - 1));
    if (this.at !== from) this.part = null;
    if (!this.complete && this.items.length - this.at < PAGE / 2) {
      this.#extending ??= this.#extend().then(this.onchange, this.onerror).finally(() => (this.#extending = null));
    }
    // Reading ahead keeps the server busy, often on the same machine, so it waits for the paint.
    if (this.entry?.replay) requestAnimationFrame(() => setTimeout(() => this.#loadReplays()));
    else this.#loadReplays();
  }

  async #extend() {
    const page = await get("episodes", { where: this.where, after: this.items.at(-1)?.id, limit: PAGE, folded: true });
    this.items.push(...page);
    this.complete = page.length < PAGE;
  }

  #loadReplays() {
    for (const item of this.#requested) {
      const distance = Math.abs(item.place - this.at);
      if (item.replay && item !== this.part && distance > (isSmall(item) ? REPLAYS_BEHIND : 3)) this.#forget(item);
    }
    const ahead = this.items.slice(this.at, this.at + REPLAYS_AHEAD);
    ahead.forEach((item, offset) => (item.place = this.at + offset));
    const missing = ahead.filter((item) => !this.#requested.has(item));
    for (const item of missing) if (!isSmall(item) && item.place <= this.at + (item.tokens < 100_000 ? 3 : 1)) this.#request([item]);
    const small = missing.filter(isSmall);
    // The one on screen does not wait for the others.
    if (small[0] === this.entry && this.entry?.prompt) this.#request(small.splice(0, 1));
    if (small.length && small[0].place < this.at + REPLAYS_AHEAD / 2) this.#requestNearestFirst(small);
  }

  /** A short conversation may be stored with megabytes of state, and the next key must not wait for sixty of those. */
  async #requestNearestFirst(items) {
    for (const item of items) this.#requested.add(item);
    for (let size = items[0].prompt ? 2 : items.length; items.length; size *= 2) await this.#request(items.splice(0, size));
  }

  #forget(item) {
    this.#requested.delete(item);
    item.replay = null;
  }

  async #request(items, areEntries = true) {
    for (const item of items) this.#requested.add(item);
    try {
      const settled = outbox.settled;
      const found = new Map((await post("replays", { ids: items.map((item) => item.id), tree: areEntries })).map((replay) => [replay.id, replay]));
      // Its try may have been labelled while this part was on its way.
      if (!areEntries && settled !== outbox.settled) return this.#request(items, areEntries);
      for (const item of items) Object.assign(item, { replay: found.get(item.id), deleted: !found.has(item.id) });
      // A tree's lines are older than the labels that were given since.
      for (const item of items) if (item.replay && !areEntries && !outbox.waiting.length) item.label = item.replay.label;
    } catch (error) {
      for (const item of items) this.#forget(item);
      this.onerror(error);
    }
    this.onchange();
  }
}
