// Sends a reviewer's acts in order, and keeps each in the browser's storage until the server has it.
// The server ignores an act that it has already stored, so sending twice is harmless.
import { Refusal, newKey, post, sleep } from "./api.js";

const RETRY_MILLISECONDS = 1000;

class Outbox {
  waiting = [];
  trouble = "";
  settled = 0;
  onchange = () => {};
  #prefix;
  #sending = null;
  #stamp = 0;

  /** Also picks up what a closed tab left unsent for this database. */
  open(database) {
    if (this.#prefix === `rollbook:${database}:`) return;
    this.#prefix = `rollbook:${database}:`;
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix));
    this.waiting = keys.sort().map((key) => ({ key, ...JSON.parse(localStorage[key]) }));
    this.#wake();
  }

  /** Resolves to `{answer}` or `{error}`, once the server has taken or refused it. */
  send(path, body) {
    this.#stamp = Math.max(Date.now(), this.#stamp + 1);
    const key = `${this.#prefix}${this.#stamp}:${newKey()}`;
    const settled = new Promise((resolve) => this.waiting.push({ key, path, body, resolve }));
    try {
      localStorage[key] = JSON.stringify({ path, body });
    } catch {
      // With the storage full the act is still sent, and leaving the page still asks first.
    }
    this.#wake();
    return settled;
  }

  holds(id) {
    return this.waiting.some((act) => act.body.id === id);
  }

  /** Resolves when all is saved, and rejects when saving is failing. */
  async saved() {
    while (this.waiting.length && !this.trouble) await sleep(20);
    if (this.waiting.length) throw new Error(`Some labels are not saved yet. ${this.trouble}`);
  }

  #wake() {
    this.#sending ??= this.#drain().finally(() => (this.#sending = null));
  }

  async #drain() {
    await null;
    if (this.waiting.length) this.onchange(null);
    while (this.waiting.length) {
      const act = this.waiting[0];
      const outcome = await post(act.path, act.body).then((answer) => ({ answer }), (error) => ({ error }));
      const settled = !outcome.error || outcome.error instanceof Refusal;
      this.trouble = settled ? "" : outcome.error.message;
      if (settled) this.settled += 1;
      if (settled) localStorage.removeItem(this.waiting.shift().key);
      this.onchange(settled ? { ...act, ...outcome } : null);
      if (settled) act.resolve?.(outcome);
      else await sleep(RETRY_MILLISECONDS);
    }
  }
}

export const outbox = new Outbox();

addEventListener("beforeunload", (event) => outbox.trouble && event.preventDefault());
