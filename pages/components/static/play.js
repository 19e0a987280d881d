// A game played by hand: a new one, or a fork of a stored episode.
import { newKey, post, url } from "./api.js";
import { button, clip, el, fill, fold, longText, signed } from "./dom.js";
import { bindKeys } from "./keys.js";
import { editor } from "./play_edit.js";
import { actionControls } from "./play_form.js";
import { handOver } from "./play_policy.js";
import { storedNote } from "./play_stored.js";
import { brief } from "./view_fields.js";
import { drawObservation } from "./views.js";

const STAY_MILLISECONDS = 60_000;

class Game {
  key = null;
  view = null;
  busy = false;
  heardAt = 0;

  constructor(root, settings, signal) {
    Object.assign(this, { root, settings, signal });
    this.stage = el(".panel.stage");
    this.problem = el(".banner.error", { role: "alert", hidden: true });
    this.body = el("fieldset.play-body");
    this.helper = handOver(this);
    fill(root, el(".play-page", this.stage, el(".panel.play-side", this.problem, this.body)));
    const choose = (number) => ({ keys: [String(number)], action: () => this.body.querySelectorAll(".rb-choices button")[number - 1]?.click() });
    bindKeys([...[1, 2, 3, 4, 5, 6, 7, 8, 9].map(choose), { keys: ["n"], action: () => this.body.querySelector(".rb-again")?.click() }], signal);
    root.addEventListener("input", () => this.stay());
    addEventListener("pagehide", () => this.leave(), { signal });
    signal.addEventListener("abort", () => this.leave());
  }

  get reviewer() {
    return localStorage.getItem("rollbook-reviewer") || this.settings.reviewer;
  }

  invite() {
    const { fork, server } = this.settings;
    fill(this.stage, el(".empty", fork ? `The episode's actions will be sent again to ${server ?? "its environment"}.` : "A game holds a slot on the server until it ends."));
    fill(this.body, this.startButton(fork ? "Replay and fork" : "Start game"));
  }

  startButton(label) {
    return el("button.primary.again", { type: "button", onclick: () => this.start() }, label, el("kbd", "n"));
  }

  async start() {
    const { fork, start, editable } = this.settings;
    await this.leave();
    this.key = newKey();
    fill(this.stage, el(".empty", fork ? "Replaying the episode…" : "Starting…"));
    if (await this.send(fork ? "fork" : "start", { ...(fork ?? start), reviewer: this.reviewer })) return;
    if (this.view?.unreachable && editable) return this.edit(this.view.unreachable);
    fill(this.stage, el(".empty", "No game is open."));
    fill(this.body, this.startButton("Try again"));
  }

  edit(reason) {
    editor(this.root, this.settings.fork, this.reviewer, reason);
  }

  leave() {
    const game = this.key;
    this.key = this.view = null;
    return game && fetch(url("play/leave"), { method: "POST", body: JSON.stringify({ game }), keepalive: true }).catch(() => {});
  }

  /** Typing a long answer is not lying idle. */
  stay() {
    if (!this.view?.controls || Date.now() - this.heardAt < STAY_MILLISECONDS) return;
    this.heardAt = Date.now();
    post("play/stay", { game: this.key }).catch((error) => this.complain(error.message));
  }

  complain(text) {
    fill(this.problem, text).hidden = !text;
    if (text) this.problem.scrollIntoView({ block: "nearest" });
  }

  /** Whether the server took it. After a refusal the controls keep what was typed. */
  async send(path, body = {}) {
    if (this.busy) return false;
    const focused = document.activeElement;
    this.body.disabled = this.busy = true;
    this.heardAt = Date.now();
    try {
      this.view = await post(`play/${path}`, { game: this.key, ...body });
      this.complain(this.view.unreachable ?? this.view.error);
    } catch (error) {
      this.complain(error.message);
      return false;
    } finally {
      this.body.disabled = this.busy = false;
      if (this.body.contains(focused)) focused.focus();
    }
    if (this.view.unreachable) return false;
    const typing = this.body.contains(focused) && focused.form;
    this.draw();
    if (typing) this.body.querySelector("form :is(input, textarea, select)")?.focus();
    return true;
  }

  draw() {
    const { view } = this;
    const episode = { seat: view.seat, final_observation: view.observation };
    fill(this.stage, drawObservation(view.observation, { episode }));
    const facts = [view.player, view.seat, view.seed != null && `seed ${view.seed}`].filter(Boolean).join(" · ");
    fill(
      this.body,
      el(".row", el("b.turn", view.over ? "Game over" : `Step ${view.count + 1}`), el("span.grow.dim", facts), el("b.turn", `Return ${signed(view.return)}`)),
      view.over ? this.ending() : this.moves(),
      view.instructions && fold("Rules", () => longText(view.instructions)),
      el("ol.play-steps", { start: view.count - view.steps.length + 1 }, view.steps.map(({ action, reward }) => el("li", el(".row", el("span.grow", clip(brief(action), 80)), signed(reward))))),
    );
  }

  moves() {
    const { controls, fork, moved } = this.view;
    const was = fork && !moved ? fork.was : null;
    return [
      was && el(".was", "It took ", el("b", clip(brief(was), 120)), ` and ended with return ${signed(fork.return)}. Choose another action.`),
      actionControls(controls, was, (action) => this.send("act", { action }), (text) => this.complain(text)),
      fork && moved && this.helper.draw(fork.policies),
      el(".row", button("End and save", () => this.send("finish"), null, { disabled: !moved }), button("Discard", () => this.discard())),
    ];
  }

  async discard() {
    await this.leave();
    this.complain("");
    this.invite();
  }

  ending() {
    const { stored, status, fork } = this.view;
    const note = stored ? storedNote(stored, status, this.settings.fork?.episode, fork?.pairs) : el("div", "You made no move, so nothing was stored.");
    return [note, el(".row", this.startButton(fork ? "Fork again" : "New game"))];
  }
}

export function mount(root, settings, signal) {
  const game = new Game(root, settings, signal);
  if (settings.fork && !settings.observed) game.edit();
  else if (settings.at_once) game.start();
  else game.invite();
}
