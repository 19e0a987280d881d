// The Review page: its layout, its keys, and what is on screen.
import { Answering } from "./answering.js";
import { get } from "./api.js";
import { blind } from "./blind.js";
import { openBulk } from "./bulk.js";
import { openCompare } from "./compare.js";
import { openDialog } from "./dialog.js";
import { button, count, debounced, el, fill, plural } from "./dom.js";
import { download } from "./download.js";
import { drawList } from "./episode_list.js";
import { FilterBox } from "./filter_box.js";
import { drawHeading } from "./heading.js";
import { Judging } from "./judging.js";
import { bindKeys, keyTable, scrollKeys } from "./keys.js";
import { Live } from "./live.js";
import { outbox } from "./outbox.js";
import { OwnWork } from "./own_work.js";
import { Queue } from "./queue.js";
import { drawRefine } from "./refine.js";
import { openRemarks, remarks } from "./remarks.js";
import { openRepair } from "./repair.js";
import { Replay } from "./replay.js";
import { setReviewerName } from "./reviewer.js";
import { Tree } from "./tree.js";

const EXAMPLE = 'Filter, such as: policy:optimal return>=1 label:none "usable ace"';

class Review {
  queue = null;
  ranOut = null;
  judging = new Judging(this);
  #refining = false;
  #onScreen;
  #beside = null;
  /** The keys that were pressed while a filter was loading. */
  #held = null;
  #hasLeft = false;

  constructor(root, settings, signal, refining) {
    Object.assign(this, { root, settings, signal });
    this.writeUrl = debounced(() => this.#writeUrl(), 100);
    this.replay = new Replay(this.writeUrl, () => this.#attempt(() => this.#fork()), () => this.judging.toggleMark("keep"), (text) => this.say(text), { beside: () => this.#withRepair(openCompare), pair: () => this.downloadPair() });
    this.answering = new Answering(this);
    this.tree = new Tree(this);
    this.replay.steps.before(this.tree.node);
    this.own = new OwnWork(this);
    this.live = new Live(this);
    this.live.follow(signal);
    blind.reviewer = this.judging.reviewer;
    this.filter = el("input.grow", { type: "search", placeholder: EXAMPLE, "aria-label": "Filter", spellcheck: false });
    this.filterHost = el(".filter-box", this.filter);
    this.filterBox = new FilterBox(this.filterHost, (staysInBox) => (staysInBox ? this.open(this.filter.value) : this.#enter()), signal);
    this.filterFault = el(".banner.error", { "aria-hidden": true });
    this.filter.addEventListener("input", () => fill(this.filterFault));
    this.filterHost.append(this.filterBox.node, this.filterFault);
    this.matches = el("span.dim.matches");
    this.notice = el("span.grow", { role: "status" });
    this.saving = el("span.saving", { role: "status" });
    this.list = el(".list");
    this.refine = el(".refine", { hidden: true });
    this.sideTabs = el(".tabs");
    this.remarks = el(".remarks.grow");
    this.moreRemarks = button("more…", () => this.#remark("note"), null, { hidden: true, title: "All labels, tags and notes" });
    this.progress = el("span.progress");
    this.heading = el(".heading.grow");
    this.bindings = this.#bindings();
    fill(root, this.#layout());
    this.#showRefine(refining);
    bindKeys(this.bindings.map((binding) => ({ ...binding, action: (key) => (this.#held ? this.#held.push(() => binding.action(key)) : binding.action(key)) })), signal);
    addEventListener("popstate", () => this.#goBack(), { signal });
    signal.addEventListener("abort", () => this.replay.pause());
    addEventListener("resize", () => this.#flagHiddenRemarks(), { signal });
    // Before a click or a key can lead to another page, which a URL that is written late would miss.
    for (const kind of ["pointerdown", "pagehide"]) addEventListener(kind, () => this.#writeUrl(), { signal, capture: true });
    outbox.onchange = (act) => this.#saved(act);
    outbox.open(settings.database);
  }

  #layout() {
    const onsubmit = (event) => {
      event.preventDefault();
      this.#enter();
    };
    const toolbar = el(
      "form.row",
      { onsubmit },
      this.filterHost,
      this.matches,
      this.live.newer,
      button("Download JSONL", () => this.#onFilter(downloadMatches), null, { title: "Every match that is not labelled bad, unless the filter asks for labels" }),
      button("Play these again", () => this.#onFilter(playAgain), null, { title: "Let another model play the tasks of every match" }),
      button("All…", () => this.#onFilter(openBulk), "a", { title: "Label, tag or delete every match" }),
      button("Help", () => this.help(), "?"),
    );
    const verdicts = ["good", "bad", "unsure"].map((label) =>
      button(label[0].toUpperCase() + label.slice(1), () => this.judging.label(label), label[0], { className: `rb-${label}` }),
    );
    const tools = this.bindings.filter(({ title }) => title).map(({ title, keys, action, does }) => button(title, action, keys[0], { title: does }));
    const top = el(".row", this.heading, verdicts, button("Undo", () => this.judging.undo(), "z"));
    const episode = el(".episode.panel", top, el(".row.tools", this.remarks, this.moreRemarks, tools), this.answering.node, this.replay.node);
    const name = el("input.name", { value: this.judging.reviewer, maxLength: 200, dir: "auto", placeholder: this.settings.reviewer });
    name.addEventListener("input", () => {
      setReviewerName(name.value);
      this.judging.forgetGuesses();
      blind.reviewer = this.judging.reviewer;
      this.redraw();
    });
    name.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && name.blur());
    const footer = el(".row.footer", this.progress, this.notice, this.saving, this.answering.picker, this.own.queueButton, this.own.blindButton, el("label", "Reviewer ", name));
    return el(".review", toolbar, el(".finder.panel", this.sideTabs, this.list, this.refine), episode, footer);
  }

  #bindings() {
    const { replay, judging } = this;
    const remark = (focus) => this.#remark(focus);
    return [
      { keys: ["g"], does: "Label the try good, and go on", action: () => judging.label("good") },
      { keys: ["b"], does: "Label the try bad, and go on", action: () => judging.label("bad") },
      { keys: ["u"], does: "Label the try unsure, and go on", action: () => judging.label("unsure") },
      { keys: ["x"], does: "Withdraw your label", action: () => judging.label("none") },
      { keys: ["z"], does: "Undo your last act, from any tab", action: () => judging.undo() },
      { keys: ["n"], title: "Note", does: "Write a note, or see the history", action: () => remark("note") },
      { keys: ["t"], does: "Edit the tags", action: () => remark("tags") },
      { keys: ["m"], title: "Mark step", does: "Keep this step out of training, or put it back", action: () => judging.toggleMark("skip") },
      { keys: ["s"], does: "Keep this step for training whatever its estimate, or take that back", action: () => judging.toggleMark("keep") },
      { keys: ["f"], title: "Fork", does: "Act differently from this step on", action: () => this.#attempt(() => this.#fork()) },
      { keys: ["c"], title: "Compare", does: "Compare with another episode of this task", action: () => this.#attempt(openCompare) },
      { keys: ["p"], title: "Repair", does: "Find the step that lost this episode, and a win from there", action: () => this.#isBlind() || this.#attempt(openRepair) },
      { keys: ["d"], does: "Show its repair beside it", action: () => this.#withRepair(openCompare) },
      { keys: ["y"], does: "Download it and its repair as a DPO pair", action: () => this.downloadPair() },
      { keys: ["a"], does: "Label, tag or delete every match", action: () => this.#onFilter(openBulk) },
      { keys: ["r"], does: "Sort, sample and refine", action: () => this.#showRefine(!this.#refining) },
      { keys: ["j"], does: "Next episode or try", repeats: true, action: () => this.go(this.queue.at + 1) },
      { keys: ["k"], does: "Previous episode or try", repeats: true, action: () => this.go(this.queue.at - 1) },
      ...this.tree.bindings,
      { keys: ["ArrowRight"], does: "Next step", repeats: true, action: () => replay.seek(replay.frame + 1) },
      { keys: ["ArrowLeft"], does: "Previous step", repeats: true, action: () => replay.seek(replay.frame - 1) },
      ...scrollKeys(() => [this.refine.contains(document.activeElement) ? this.refine : replay.stage]),
      { keys: ["w"], does: "Next failed call", action: () => this.say(replay.nextFinding("failed-call")) },
      { keys: ["i"], does: "Next finding", action: () => this.say(replay.nextFinding()) },
      { keys: ["h"], does: "Next hit of the filter's words", action: () => this.say(replay.nextHit()) },
      ...this.answering.bindings,
      { keys: ["l"], does: "Label blind, or stop that", action: () => this.own.toggleBlind() },
      { keys: ["o"], does: "Only the episodes that you have not done, or all again", action: () => this.own.toggleQueue() },
      { keys: ["e"], does: "Jump to the end", action: () => replay.seek(Infinity) },
      { keys: [" "], does: "Play or pause", action: () => replay.togglePlay() },
      { keys: ["v"], does: "Switch between replay, chat and JSON", action: () => replay.setTab() },
      { keys: ["/"], does: "Edit the filter", action: () => this.filter.focus() },
      { keys: ["?"], does: "Show this help", action: () => this.help() },
    ];
  }

  /** The box is left at once, so that the next key is a command. That waits for the episode which it is meant for. */
  async #enter() {
    const held = (this.#held = []);
    this.filter.blur();
    const opened = await this.open(this.filter.value);
    if (this.#held !== held) return;
    this.#held = null;
    if (opened) for (const press of held) press();
    else this.filter.focus();
  }

  #goBack() {
    if (!location.pathname.endsWith("/review")) return;
    this.#hasLeft = true;
    location.reload();
  }

  /** Resolves to whether the filter is now the one on screen. */
  async open(where, id, frame = null) {
    const queue = new Queue(where, () => queue === this.queue && this.draw(), (error) => this.say(error.message, true));
    this.opening = queue;
    this.filter.value = where;
    this.filterBox.refresh();
    this.say("Loading…");
    try {
      await outbox.saved().catch(() => {});
      await queue.open(id);
    } catch (error) {
      this.filter.setAttribute("aria-invalid", true);
      if (this.queue) fill(this.filterFault, error.message);
      if (!this.queue) this.replay.show(null, 0, error.message);
      return this.say(error.message, true);
    }
    if (this.opening !== queue) return;
    if (this.notice.textContent === "Loading…") this.say("");
    this.filter.removeAttribute("aria-invalid");
    fill(this.filterFault);
    if (this.queue && this.queue.where !== where) {
      this.#writeUrl();
      history.pushState(history.state, "", location.href);
    }
    Object.assign(this, { queue, startAt: { id, frame } });
    this.replay.pointAt(queue.pointers);
    this.live.newer.hidden = true;
    this.own.recount();
    this.go(queue.at);
    this.#showRefine(this.#refining);
    this.#count(queue);
    return true;
  }

  /** For what acts on every match: the filter in the box counts, whether or not it was entered. */
  async #onFilter(action) {
    const entered = this.queue && this.queue === this.opening && this.filter.value === this.queue.where;
    try {
      if (entered || (await this.open(this.filter.value))) await action(this);
    } catch (error) {
      this.say(error.message, true);
    }
  }

  #remark(focus) {
    if (this.queue?.current) openRemarks(this, this.queue.current, focus);
  }

  #flagHiddenRemarks() {
    const { remarks: strip } = this;
    const note = strip.querySelector(".rb-note");
    this.moreRemarks.hidden = strip.scrollHeight <= strip.clientHeight + 1 && !(note && note.scrollWidth > note.clientWidth);
  }

  recount() {
    this.draw();
    this.#count(this.queue);
  }

  async #count(queue) {
    fill(this.matches, "Counting…");
    const counts = [queue.where, `${queue.where} label:none`].map((where) => get("count", { where }).catch(() => null));
    const inTries = get("tries", { where: queue.where }).catch(() => null);
    [queue.total, queue.left] = await Promise.all(counts);
    const { episodes = queue.total, tries = episodes } = (await inTries) ?? {};
    if (this.queue !== queue) return;
    fill(this.matches, queue.total == null ? "" : plural(episodes, "episode"), tries < episodes && ` in ${count(tries)} ${tries === 1 ? "try" : "tries"}`);
    this.draw();
  }

  go(at, ranOut = null) {
    this.ranOut = ranOut && { act: ranOut, item: this.queue.entry };
    this.queue.move(at);
    this.draw();
    this.writeUrl();
  }

  /** Shows another part of the try, and stays at its place in the queue. */
  openPart(line, frame = null) {
    this.startAt = { id: line.id, frame };
    this.queue.openPart(line);
    this.say("");
    this.draw();
    this.writeUrl();
  }

  /** After a label or a last answer. With no next episode, one key too many must not replace what was just given. */
  goOn(act) {
    const { at, items } = this.queue;
    this.go(at + 1, at + 1 >= items.length ? act : null);
  }

  hasRunOut(act) {
    return this.ranOut?.act === act && this.ranOut.item === this.queue.entry;
  }

  /** A guess holds for the whole try. What the server says is in `labels`, where a part may have its own. */
  relabel(item, label, labels) {
    const { queue } = this;
    for (const each of item.root || item.parts || labels || item.replay?.tree ? queue.inTryOf(item) : [item]) {
      const given = labels && each.id in labels ? labels[each.id] : label;
      if (queue.left != null && each.branch !== "side" && queue.items.includes(each)) queue.left += !given - !each.label;
      each.label = given;
    }
  }

  async #attempt(action) {
    try {
      if (this.queue?.current) await action(this);
    } catch (error) {
      this.say(error.message, true);
    }
  }

  /** Whether an episode can be repaired, or has been, tells its outcome. */
  #isBlind() {
    if (blind.on) this.say("Repairs are hidden while you label blind. Press l to stop that.", true);
    return blind.on;
  }

  #withRepair(action) {
    if (this.#isBlind()) return;
    const repair = this.queue?.current?.replay?.repair?.repair;
    if (repair) this.#attempt(() => action(this, repair));
    else this.say("This episode has no repair. Press p to look for one.", true);
  }

  downloadPair(say = (...said) => this.say(...said)) {
    this.#withRepair((_, repair) => download({ where: `id:${this.queue.current.id},${repair}`, format: "dpo" }, say, this.signal));
  }

  async #fork() {
    await outbox.saved();
    const step = Math.min(this.replay.frame + 1, this.queue.current.steps);
    location.href = `/play?episode=${this.queue.current.id}&step=${step}`;
  }

  #showRefine(refining) {
    this.#refining = this.list.hidden = refining;
    this.refine.hidden = !refining;
    // What was drawn for the other mode must not stay while the new facets load.
    if (this.refine.dataset.blind !== String(blind.on)) fill(this.refine).dataset.blind = blind.on;
    const tab = (title, shows, key) => button(title, () => this.#showRefine(shows), key, { "aria-pressed": shows === refining });
    fill(this.sideTabs, tab("Episodes", false), tab("Refine", true, "r"));
    if (refining && this.queue) drawRefine(this.refine, this).catch((error) => this.say(error.message, true));
    this.writeUrl();
  }

  help() {
    const terms = `Terms are ANDed. A comma or an OR means or, a minus negates, and other words search the text. The box suggests keys and values as you type, and ↓ lists them.`;
    openDialog(this.root, "Keys and filters", keyTable(this.bindings), el("p", terms));
  }

  say(text, isError) {
    fill(this.notice, el(isError ? "span.error" : "span", text));
  }

  draw() {
    const item = this.queue.current;
    drawList(this.list, this.queue, (at) => this.#choose(at), () => this.open(this.queue.where));
    drawHeading(this.heading, item);
    this.tree.draw();
    this.answering.draw();
    fill(this.remarks, remarks(item, this));
    this.own.draw();
    this.#drawSaving();
    this.#drawReplay(item);
    // Last, since measuring makes the browser lay out all that has changed so far.
    this.#flagHiddenRemarks();
  }

  #choose(at) {
    this.queue.part = null;
    this.go(at);
  }

  #drawSaving() {
    const unsaved = outbox.waiting.length;
    const failing = unsaved && outbox.trouble && el("span.error", `${count(unsaved)} unsaved, trying again. ${outbox.trouble}`);
    fill(this.saving, failing || (unsaved ? "Saving…" : "All saved"));
  }

  #drawReplay(item) {
    const showing = item?.replay ?? item ?? this.queue;
    if (showing === this.#onScreen && !item?.deleted) return;
    this.#onScreen = showing;
    const placeholder = !item ? "No episode matches this filter." : item.deleted ? `Episode ${item.id} does not exist, or was deleted.` : undefined;
    this.replay.show(item?.replay, item && item.id === this.startAt.id ? this.startAt.frame : null, placeholder);
  }

  /** After a change in what may be shown, or to whom. */
  redraw() {
    if (!this.queue) return;
    if (this.replay.episode) this.replay.show(this.replay.episode, this.replay.frame);
    this.#showRefine(this.#refining);
    this.draw();
    this.own.recount();
    this.writeUrl();
  }

  /** A running episode has grown. Whoever was at its end stays there. */
  update(item, fields) {
    const { replay } = this;
    const isShown = item.replay && item.replay === this.#onScreen;
    const [follows, scrolled] = [isShown && replay.frame === replay.lastFrame, replay.stage.scrollTop];
    const hasEnded = item.status === "running" && (fields.status ?? "running") !== "running";
    if (isShown && hasEnded) this.say("This episode has now ended.");
    Object.assign(item, fields);
    if (isShown) {
      this.#onScreen = item.replay;
      replay.show(item.replay, follows ? Infinity : replay.frame);
      if (!follows) replay.stage.scrollTop = scrolled;
    }
    this.draw();
  }

  showBeside(id) {
    this.#beside = id;
    this.writeUrl();
  }

  async start(asked) {
    blind.on = asked.has("blind");
    this.replay.setTab(asked.get("view") ?? "replay");
    this.replay.show(null);
    const [id, step, beside] = ["episode", "step", "beside"].map((name) => parseInt(asked.get(name)) || null);
    await this.answering.choose(asked.get("rubric"));
    const trouble = this.notice.textContent;
    if (!(await this.open(asked.get("q") ?? "", id, step && step - 1))) return;
    if (trouble) this.say(trouble, true);
    if (beside) this.#attempt(() => openCompare(this, beside));
  }

  async #saved(act) {
    if (!this.queue || this.signal.aborted) return;
    if (!act && !outbox.trouble) return this.#drawSaving();
    const item = act && this.queue.known.find(({ id }) => id === act.body.id);
    if (act?.error) this.say(`Not saved: ${act.error.message}`, true);
    // After a refusal the screen still shows the guess.
    const standing = item && (act.answer ?? (await get("standing", { id: item.id }).catch(() => null)));
    if (standing && !outbox.holds(item.id)) {
      const { label = null, marks = {}, judgements = [], labels } = standing;
      if (labels) this.#shareWithTry(item, standing);
      else this.relabel(item, label);
      if (item.replay) Object.assign(item.replay, { label, marks, judgements });
      if (item === this.queue.current) this.replay.refresh();
    }
    if (act) this.own.recount();
    this.draw();
  }

  #shareWithTry(item, { label, labels, judgements }) {
    const members = this.queue.inTryOf(item);
    if (members.some(({ id }) => outbox.holds(id))) return;
    this.relabel(item, label, labels);
    const shared = judgements.filter((said) => said.of_try);
    for (const { id, replay } of members) {
      if (replay) Object.assign(replay, { label: labels[id], judgements: [...replay.judgements.filter((said) => !said.of_try), ...shared] });
    }
  }

  #writeUrl() {
    if (this.signal.aborted || this.#hasLeft || !this.queue || !location.pathname.endsWith("/review")) return;
    const { episode, frame, tab } = this.replay;
    const step = episode ? frame + 1 : this.queue.current?.id === this.startAt.id && this.startAt.frame != null && this.startAt.frame + 1;
    const view = { q: this.queue.where, episode: this.queue.current?.id, step, view: tab !== "Replay" && tab.toLowerCase(), refine: this.#refining && "true", beside: this.#beside, rubric: this.answering.rubric?.title, blind: blind.on && "true" };
    history.replaceState(history.state, "", `?${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`);
  }
}

async function downloadMatches(review) {
  await outbox.saved();
  const { where } = review.queue;
  const bad = /\blabel[:!=]/i.test(where) ? 0 : await get("count", { where: `${where} label:bad` });
  const say = (text, isError) => review.say(bad ? `${text} Left out ${count(bad)}: labelled bad.` : text, isError);
  await download({ where: bad ? `${where} -label:bad` : where }, say, review.signal);
}

async function playAgain(review) {
  await outbox.saved();
  location.assign(`/run?${new URLSearchParams({ env: "Tasks of stored episodes", where: review.queue.where || "parent:none" })}`);
}

export function mount(root, settings, signal) {
  const asked = new URLSearchParams(location.search);
  new Review(root, settings, signal, asked.has("refine")).start(asked);
}
