// @ts-check
// One reviewer's own share of a filter: their queue, their progress, and whether they label blind.
import { get } from "./api.js";
import { blind } from "./blind.js";
import { button, count, debounced, el, fill } from "./dom.js";

/** @param {string} value */
export const quote = (value) => (/^\w[\w.:/@+-]*$/.test(value) && !/^(OR|AND|NOT)$/.test(value) ? value : `"${value.replaceAll('"', '""')}"`);

/**
 * @param {number} total
 * @param {number} left
 * @param {string} words
 */
const bar = (total, left, words) => [el("progress", { max: total, value: total - left }), `${count(left)} ${words}`];

export class OwnWork {
  /** @type {{queue: unknown, term: string, total: number, left: number} | null} */
  #progress = null;

  /** @param {any} review */
  constructor(review) {
    this.review = review;
    this.blindButton = button("Blind", () => this.toggleBlind(), "l", { title: "Hide the policy, the outcome and what others said" });
    this.queueButton = button("My queue", () => this.toggleQueue(), "o", { title: "Only the episodes that you have not done" });
    this.recount = debounced(() => this.#count(), 300);
  }

  /** The term that leaves out what this reviewer has done. */
  get term() {
    const { answering, judging } = this.review;
    return `-${answering.rubric ? `completed-by.${answering.rubric.title}` : "labelled-by"}:${quote(judging.reviewer)}`;
  }

  get isQueueOwn() {
    return `${this.review.queue?.where} `.includes(`${this.term} `);
  }

  get #shared() {
    return `${this.review.queue.where} `.replace(`${this.term} `, "").trim();
  }

  get #isShown() {
    return blind.on || this.isQueueOwn || Boolean(this.review.answering.rubric);
  }

  toggleBlind() {
    blind.on = !blind.on;
    this.review.redraw();
  }

  toggleQueue() {
    if (this.review.queue) this.review.open(this.isQueueOwn ? this.#shared : `${this.review.queue.where} ${this.term}`.trim());
  }

  /** The total is counted once, since labelling may take episodes out of the filter. */
  async #count() {
    const { queue } = this.review;
    if (!queue || !this.#isShown) return;
    const { term } = this;
    const known = this.#progress?.queue === queue && this.#progress?.term === term ? this.#progress : null;
    const counts = [known?.total ?? get("count", { where: this.#shared }), get("count", { where: `${this.#shared} ${term}` })];
    const [total, left] = await Promise.all(counts).catch(() => []);
    if (left === undefined || queue !== this.review.queue) return;
    this.#progress = { queue, term, total: Math.max(total, left), left };
    this.draw();
  }

  draw() {
    const { queue, progress: node } = this.review;
    this.blindButton.setAttribute("aria-pressed", blind.on);
    this.queueButton.setAttribute("aria-pressed", this.isQueueOwn);
    const own = this.#progress;
    if (!this.#isShown) fill(node, queue.total && queue.left != null ? bar(queue.total, queue.left, "left to label") : null);
    else fill(node, own?.total && own.queue === queue ? bar(own.total, own.left, `of ${count(own.total)} left for you`) : null);
  }
}
