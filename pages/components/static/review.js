// The Review page. A key changes the screen at once and names its episode, so speed cannot misplace a label.
import { get, newKey } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, count, debounced, el, fill, plural, signed } from "./dom.js";
import { download } from "./download.js";
import { drawList, labelBadge } from "./episode_list.js";
import { bindKeys, keyTable } from "./keys.js";
import { outbox } from "./outbox.js";
import { Queue } from "./queue.js";
import { Replay } from "./replay.js";

const EXAMPLE = 'Filter, such as: policy:optimal return>=1 label:none "usable ace"';

class Review {
  queue = null;
  total = null;
  done = [];
  #onScreen;

  constructor(root, settings, signal) {
    Object.assign(this, { root, settings, signal });
    this.writeUrl = debounced(() => this.#writeUrl(), 100);
    this.replay = new Replay(this.writeUrl);
    this.filter = el("input.grow", { type: "search", placeholder: EXAMPLE, "aria-label": "Filter", spellcheck: false });
    this.matches = el("span.dim.matches");
    this.notice = el("span.grow", { role: "status" });
    this.saving = el("span.saving", { role: "status" });
    this.list = el(".list.panel");
    this.heading = el(".heading.grow");
    this.bindings = this.#bindings();
    fill(root, this.#layout());
    bindKeys(this.bindings, signal);
    signal.addEventListener("abort", () => this.replay.pause());
    outbox.onchange = (act) => this.#saved(act);
    outbox.open(settings.database);
  }

  #layout() {
    const onsubmit = (event) => {
      event.preventDefault();
      this.open(this.filter.value);
    };
    const toolbar = el(
      "form.row",
      { onsubmit },
      this.filter,
      this.matches,
      button("Download JSONL", () => download({ where: this.queue.where }, (...said) => this.say(...said), this.signal), null, { title: "Every episode that matches this filter" }),
      button("Help", () => this.help(), "?"),
    );
    const verdicts = ["good", "bad", "unsure"].map((label) =>
      button(label[0].toUpperCase() + label.slice(1), () => this.label(label), label[0], { className: `rb-${label}` }),
    );
    const episode = el(".episode.panel", el(".row", this.heading, verdicts, button("Undo", () => this.undo(), "z")), this.replay.node);
    return el(".review", toolbar, this.list, episode, el(".row.footer", this.notice, this.saving));
  }

  #bindings() {
    const { replay } = this;
    return [
      { keys: ["g"], does: "Label good, and go on", action: () => this.label("good") },
      { keys: ["b"], does: "Label bad, and go on", action: () => this.label("bad") },
      { keys: ["u"], does: "Label unsure, and go on", action: () => this.label("unsure") },
      { keys: ["x"], does: "Withdraw your label", action: () => this.label("none") },
      { keys: ["z"], does: "Undo", action: () => this.undo() },
      { keys: ["j"], does: "Next episode", repeats: true, action: () => this.go(this.queue.at + 1) },
      { keys: ["k"], does: "Previous episode", repeats: true, action: () => this.go(this.queue.at - 1) },
      { keys: ["ArrowRight"], does: "Next step", repeats: true, action: () => replay.seek(replay.frame + 1) },
      { keys: ["ArrowLeft"], does: "Previous step", repeats: true, action: () => replay.seek(replay.frame - 1) },
      { keys: ["e"], does: "Jump to the end", action: () => replay.seek(Infinity) },
      { keys: [" "], does: "Play or pause", action: () => replay.togglePlay() },
      { keys: ["v"], does: "Switch between replay, chat and JSON", action: () => replay.setTab() },
      { keys: ["/"], does: "Edit the filter", action: () => this.filter.focus() },
      { keys: ["?"], does: "Show this help", action: () => this.help() },
    ];
  }

  async open(where, id, frame = 0) {
    const queue = new Queue(where, () => queue === this.queue && this.draw(), (error) => this.say(error.message, true));
    this.opening = queue;
    this.filter.value = where;
    this.say("");
    try {
      await outbox.saved().catch(() => {});
      await queue.open(id);
    } catch (error) {
      this.filter.setAttribute("aria-invalid", true);
      if (!this.queue) this.replay.show(null, 0, error.message);
      return this.say(error.message, true);
    }
    if (this.opening !== queue) return;
    this.filter.removeAttribute("aria-invalid");
    this.filter.blur();
    Object.assign(this, { queue, startAt: { id, frame } });
    this.go(queue.at);
    fill(this.matches, "Counting…");
    const total = await get("count", { where }).catch(() => null);
    if (this.queue === queue) fill(this.matches, total == null ? "" : plural(total, "episode"));
  }

  go(at) {
    this.queue.move(at);
    this.draw();
    this.writeUrl();
  }

  label(label) {
    const item = this.queue?.current;
    if (!item) return;
    if (item.status === "running") return this.say("This episode is still being played.", true);
    const batch = newKey();
    outbox.send("label", { id: item.id, batch, label, reviewer: this.settings.reviewer });
    this.done.push({ item, batch, before: item.label });
    item.label = label === "none" ? null : label;
    const last = this.queue.complete && item === this.queue.items.at(-1);
    this.say(`#${item.id} is ${item.label ?? "unlabelled"}.${last ? " That was the last episode." : ""}`);
    this.go(this.queue.at + (label === "none" ? 0 : 1));
  }

  undo() {
    if (!this.done.length) return this.say("There is nothing to undo.");
    const { item, batch, before } = this.done.pop();
    outbox.send("undo", { id: item.id, batch });
    item.label = before;
    const at = this.queue.items.findIndex(({ id }) => id === item.id);
    if (at < 0) this.open(this.queue.where, item.id);
    else this.go(at);
    this.say(`Undid your label on #${item.id}.`);
  }

  help() {
    const terms = `Terms are ANDed. A comma means or, a minus negates, and other words search the text. Keys: ${this.settings.keys.join(", ")}, meta.KEY.`;
    openDialog(this.root, "Keys and filters", keyTable(this.bindings), el("p", terms));
  }

  say(text, isError) {
    fill(this.notice, el(isError ? "span.error" : "span", text));
  }

  draw() {
    const item = this.queue.current;
    drawList(this.list, this.queue, (at) => this.go(at), () => this.open(this.queue.where));
    this.#drawHeading(item);
    const unsaved = outbox.waiting.length;
    const failing = unsaved && outbox.trouble && el("span.error", `${count(unsaved)} unsaved, trying again. ${outbox.trouble}`);
    fill(this.saving, failing || (unsaved ? "Saving…" : "All saved"));
    const showing = item?.replay ?? item ?? this.queue;
    if (showing === this.#onScreen && !item?.deleted) return;
    this.#onScreen = showing;
    const placeholder = !item ? "No episode matches this filter." : item.deleted ? "This episode was deleted." : undefined;
    this.replay.show(item?.replay, item && item.id === this.startAt.id ? this.startAt.frame : 0, placeholder);
  }

  #drawHeading(item) {
    this.heading.dataset.id = item?.id ?? "";
    if (!item) return fill(this.heading);
    const outcome = item.status !== "finished" ? item.status : item.success == null ? null : item.success ? "success" : "no success";
    const facts = [item.env, item.policy, item.task, item.seat, item.seed != null && `seed ${item.seed}`, outcome].filter(Boolean).join(" · ");
    fill(this.heading, el("div", el("b", `Episode ${item.id} · return ${signed(item.return)} `), labelBadge(item)), el(".dim", { title: facts }, facts));
  }

  #saved(act) {
    if (!this.queue || this.signal.aborted) return;
    const item = act && this.queue.items.find(({ id }) => id === act.body.id);
    if (act?.error) this.say(`Not saved: ${act.error.message}`, true);
    if (item && !outbox.holds(item.id)) item.label = act.answer?.label ?? null;
    this.draw();
  }

  #writeUrl() {
    if (this.signal.aborted || !this.queue || !location.pathname.endsWith("/review")) return;
    const view = { q: this.queue.where, episode: this.queue.current?.id, step: this.replay.episode && this.replay.frame + 1 };
    history.replaceState(history.state, "", `?${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`);
  }
}

export function mount(root, settings, signal) {
  const asked = new URLSearchParams(location.search);
  const review = new Review(root, settings, signal);
  review.replay.show(null);
  review.open(asked.get("q") ?? "", parseInt(asked.get("episode")) || null, (parseInt(asked.get("step")) || 1) - 1);
}
