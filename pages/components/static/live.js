// @ts-check
// Keeps the Review page up with episodes that are being recorded, played or deleted.
import { get, post, sleep } from "./api.js";
import { button } from "./dom.js";

const POLL_MILLISECONDS = 1500;

export class Live {
  /** The database's count of changes, which a deletion raises. */
  #changes = "";

  /** @param {any} review */
  constructor(review) {
    this.review = review;
    this.newer = button("New episodes", () => review.open(review.queue.where), null, { hidden: true });
  }

  /** @param {AbortSignal} signal */
  async follow(signal) {
    let wasLive = false;
    while (!signal.aborted) {
      await sleep(POLL_MILLISECONDS);
      const { queue } = this.review;
      if (!queue || document.hidden || signal.aborted) continue;
      try {
        const { is_live: isLive, changes } = await get("live");
        if (changes !== this.#changes) await this.#dropDeleted(queue);
        this.#changes = changes;
        await this.#refresh(queue);
        await this.#refreshTree(queue);
        if (isLive || wasLive) await this.#lookForNewer(queue);
        wasLive = isLive;
      } catch {
        // The next turn tries again, and a key that needs the server says that it is gone.
      }
    }
  }

  /**
   * An episode that was deleted elsewhere keeps its place, so that no key meant for it labels another.
   * @param {any} queue
   */
  async #dropDeleted(queue) {
    /** @type {any[]} */
    const items = queue.known.filter((/** @type {any} */ item) => !item.deleted);
    const gone = new Set(await post("deleted", { ids: items.map((item) => item.id) }));
    for (const item of items) if (gone.has(item.id)) Object.assign(item, { deleted: true, replay: null });
    if (gone.size && queue === this.review.queue) this.review.recount();
  }

  /** @param {any} queue */
  async #refresh(queue) {
    const near = queue.items.slice(Math.max(0, queue.at - 15), queue.at + 15).concat(queue.part ?? []);
    const running = near.filter((/** @type {any} */ item) => item.status === "running");
    if (!running.length) return;
    for (const line of await get("episodes", { where: `id:${running.map((/** @type {any} */ item) => item.id).join(",")}` })) {
      const item = running.find((/** @type {any} */ each) => each.id === line.id);
      if (line.status === item.status && line.tokens === item.tokens && line.steps === item.steps) continue;
      const [replay] = item.replay ? await post("replays", { ids: [item.id] }) : [];
      this.review.update(item, replay ? { ...line, replay } : line);
    }
  }

  /** @param {any} queue */
  async #refreshTree(queue) {
    const { entry } = queue;
    const shown = queue.tree ?? [entry];
    if (!entry?.replay || !shown.some((/** @type {any} */ line) => line.status === "running")) return;
    const tree = await get("tree", { id: entry.id });
    if (!entry.replay || !tree.length || JSON.stringify(tree) === JSON.stringify(shown)) return;
    entry.replay.tree = tree;
    this.review.draw();
  }

  /** @param {any} queue */
  async #lookForNewer(queue) {
    if (!queue.fromTop || /\b(sort|sample):/.test(queue.where)) return;
    const [newest] = await get("episodes", { where: queue.where, limit: 1, folded: true });
    const { review } = this;
    if (queue !== review.queue) return;
    if (newest && !queue.items.length && queue === review.opening && review.filter.value === queue.where) review.open(queue.where);
    else this.newer.hidden = !(newest?.id > queue.items[0]?.id);
  }
}
