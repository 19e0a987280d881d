// A game played by hand: a new one, or a fork of a stored episode.
import { newKey, post, Refusal } from "./api.js";
import { confirmLoss } from "./confirm.js";
import { aftermath, scenarioFold } from "./dialogue.js";
import { button, clip, el, fill, fold, longText, signed } from "./dom.js";
import { parse, stringify } from "./exact_json.js";
import { grades } from "./grades.js";
import { forgetGame, holdsWork, keepGame, keptGame, tell } from "./kept_game.js";
import { bindKeys, scrollKeys } from "./keys.js";
import { isTypedAhead } from "./page_url.js";
import { editor } from "./play_edit.js";
import { actionControls } from "./play_form.js";
import { handOver } from "./play_policy.js";
import { replyBox, showWaiting } from "./play_reply.js";
import { storedNote } from "./play_stored.js";
import { drawUnfinished } from "./play_unfinished.js";
import { wordsForm } from "./play_words.js";
import { reviewerName } from "./reviewer.js";
import { transcript } from "./transcript.js";
import { brief, fields } from "./view_fields.js";
import { drawObservation } from "./views.js";

const STAY_MILLISECONDS = 60_000;
const CATCH_UP_MILLISECONDS = 10_000;
/** The page's own button, which changes the task and with it the URL. */
const NEXT_TASK = ".st-key-next-task button";

/** When a start was asked for with an option that was typed but not entered. The game with that option takes it up. */
let startAskedAt = 0;

/** The server sends `info` only once the game is over. */
function listedStep({ action, reward, info }) {
  return el("li", el(".row", el("span.grow", clip(brief(action), 80)), signed(reward)), info && el(".step-info", el(".dim", "Not shown to the model"), fields(info)));
}

class Game {
  key = null;
  view = null;
  busy = false;
  starting = false;
  heardAt = 0;

  constructor(root, settings, signal) {
    Object.assign(this, { root, settings, signal });
    this.identity = stringify(settings.fork ?? settings.start);
    this.stage = el(".stage", { tabIndex: 0, role: "region", "aria-label": "Game" });
    this.composer = el(".composer");
    this.problem = el(".banner.error", { role: "alert", hidden: true });
    this.body = el("fieldset.play-body");
    this.unfinished = el(".banner.stack", { hidden: true });
    this.helper = handOver(this);
    this.side = el(".panel.play-side", this.problem, this.unfinished, this.body);
    fill(root, el(".play-page", el(".panel.talk", this.stage, this.composer), this.side));
    addEventListener("click", (event) => event.target.closest?.(NEXT_TASK) && (startAskedAt = Date.now()), { signal });
    const choose = (number) => ({ keys: [String(number)], action: () => this.body.querySelectorAll(".rb-choices button")[number - 1]?.click() });
    bindKeys([...[1, 2, 3, 4, 5, 6, 7, 8, 9].map(choose), { keys: ["n"], action: () => this.body.querySelector(".rb-again")?.click() }, ...scrollKeys(() => [this.stage])], signal);
    root.addEventListener("input", () => this.stay());
    signal.addEventListener("abort", () => this.putAside());
  }

  get reviewer() {
    return reviewerName(this.settings.reviewer);
  }

  /** Goes on with this tab's game, asks what to do with another that it has open, or starts one. */
  async open() {
    const kept = keptGame();
    const stopWaiting = kept?.key && showWaiting(this.stage, "the game");
    const view = kept?.key && (await post("play/resume", { game: kept.key }).catch((error) => (error instanceof Refusal ? null : error)));
    if (stopWaiting) stopWaiting();
    if (this.signal.aborted) return;
    // A reload cuts the request short, which does not mean that the game is gone.
    this.complain(view instanceof Error ? view.message : "");
    if (view instanceof Error) return fill(this.body, button("Try again", () => this.open()));
    if (kept?.settings !== this.identity) return holdsWork(kept) ? this.askAbout(kept) : this.begin();
    if (view) {
      Object.assign(this, { key: kept.key, view });
      this.draw();
      return this.focusReply();
    }
    return kept.checkpoint ? this.start(kept.checkpoint) : this.begin();
  }

  listUnfinished() {
    const { env, fork } = this.settings;
    drawUnfinished(this.unfinished, { env, parent: fork?.episode, reviewer: this.reviewer }, (checkpoint) => this.start(checkpoint));
  }

  begin() {
    const asked = Date.now() - startAskedAt < CATCH_UP_MILLISECONDS;
    startAskedAt = 0;
    return asked || this.settings.at_once ? this.start() : this.invite();
  }

  askAbout(kept) {
    const discard = async () => {
      if (!(await this.mayDiscard())) return;
      await this.leave(true);
      this.begin();
    };
    fill(this.stage, el(".empty", `This tab has an unfinished game: ${kept.title}.`));
    fill(this.body, el(".row", button("Go on with it", () => location.assign(kept.page), null, { className: "rb-primary" }), button("Discard it", discard)));
  }

  invite() {
    const { fork, start, server, has_user: hasUser } = this.settings;
    const ofUser = hasUser ? " The user's earlier turns are replayed, and it answers anew from your step." : "";
    const ofGame = start?.tasks ? "You take the agent's seat, and see only what an agent would." : "A game holds a slot on the server until it ends.";
    this.listUnfinished();
    fill(this.composer);
    fill(this.stage, el(".empty", fork ? `The episode's actions will be sent again to ${server ?? "its environment"}.${ofUser}` : ofGame));
    fill(this.body, this.startButton(fork ? "Replay and fork" : "Start game"));
  }

  startButton(label) {
    const onclick = () => (isTypedAhead(this.settings.options) ? (startAskedAt = Date.now()) : this.start());
    return el("button.primary.again", { type: "button", onclick }, label, el("kbd", "n"));
  }

  async start(checkpoint = null) {
    if (this.starting) return;
    this.starting = true;
    await this.#start(checkpoint).finally(() => (this.starting = false));
  }

  async #start(checkpoint) {
    const { fork, start, editable, title } = this.settings;
    const unfinished = keptGame()?.settings === this.identity ? keptGame() : null;
    await this.leave();
    if (this.signal.aborted) return;
    this.key = newKey();
    keepGame({ key: this.key, settings: this.identity, page: location.href, title, seed: null, checkpoint, drafts: unfinished?.drafts ?? {} });
    const again = unfinished?.seed && !fork ? { seed: parse(unfinished.seed) } : {};
    fill(this.stage, el(".empty", fork ? "Replaying the episode…" : "Starting…"));
    fill(this.composer);
    const started = await this.send(fork ? "fork" : "start", { ...(fork ?? start), ...again, checkpoint, reviewer: this.reviewer });
    this.listUnfinished();
    if (started) return;
    if (checkpoint && keptGame()?.key === this.key) keepGame({ checkpoint: null });
    if (this.view?.unreachable && editable) return this.edit(this.view.unreachable);
    fill(this.stage, el(".empty", "No game is open."));
    fill(this.body, this.startButton("Try again"));
  }

  edit(reason) {
    editor(this.root, this.settings.fork, this.settings.database, this.reviewer, reason);
  }

  async leave(discarding = false) {
    const { key, checkpoint } = keptGame() ?? {};
    this.key = this.view = null;
    forgetGame();
    if (key) await tell("leave", key);
    if (discarding && checkpoint) await post("play/discard", { checkpoint }).catch((error) => this.complain(error.message));
  }

  /** A game with no work in it gives its slot back. Its seed is kept, so that the same one starts again. */
  putAside() {
    const kept = keptGame();
    if (!this.key || kept?.key !== this.key || holdsWork(kept) || (this.busy && this.view)) return;
    keepGame({ key: null });
    tell("leave", this.key);
  }

  draft(name) {
    const get = () => keptGame()?.drafts[name] ?? null;
    const set = (typed) => keptGame() && keepGame({ page: location.href, drafts: { ...keptGame().drafts, [name]: typed } });
    return { get, set, clear: () => set(undefined) };
  }

  /** Typing a long answer is not lying idle. */
  stay() {
    if (!this.view?.controls || Date.now() - this.heardAt < STAY_MILLISECONDS) return;
    this.heardAt = Date.now();
    post("play/stay", { game: this.key }).catch((error) => this.complain(error.message));
  }

  /** It is said beside the box or the form that was used. */
  complain(text, isOfReply = false) {
    if (isOfReply) this.composer.before(this.problem);
    else if (this.problem.parentElement !== this.side) this.side.prepend(this.problem);
    fill(this.problem, text).hidden = !text;
    if (text) this.problem.scrollIntoView({ block: "nearest" });
  }

  /** Whether the server took it. After a refusal the controls keep what was typed. */
  async send(path, body = {}, draft = null) {
    // A changed option is about to replace this game, and a move would be stored with nobody seeing its result.
    if (this.busy || (path === "act" && isTypedAhead(this.settings.options))) return false;
    const focused = document.activeElement;
    this.body.disabled = this.busy = true;
    this.heardAt = Date.now();
    const said = body.action?.[this.view?.controls?.reply];
    const stopWaiting = this.showWaiting(path, said);
    if (said != null) this.complain("");
    try {
      this.view = await post(`play/${path}`, { game: this.key, ...body });
      this.complain(this.view.unreachable ?? this.view.error);
      if (keptGame()?.key === this.key) this.keep(draft);
    } catch (error) {
      this.complain(error.message, said != null);
      return false;
    } finally {
      stopWaiting();
      this.body.disabled = this.busy = false;
      if (this.body.contains(focused)) focused.focus();
    }
    if (this.view.unreachable) return false;
    const typing = this.body.contains(focused) && focused.closest("form");
    this.draw();
    if (typing) this.body.querySelector("select, input, textarea, a")?.focus();
    else if (said != null || !this.view.moved) this.focusReply();
    return true;
  }

  /** In a task, the answer to a request may take a model or a tool's process. Gives what ends the waiting. */
  showWaiting(path, said) {
    if (!this.view?.messages && !this.settings.start?.tasks) return () => {};
    const ofReply = this.view?.has_user ? "the simulated user" : "the grader";
    const whom = { act: said == null ? "the tool" : ofReply, "hand-over": "the next step", finish: "the grader" }[path];
    const box = this.composer.querySelector("textarea");
    if (box) box.readOnly = true;
    const stop = showWaiting(this.stage, whom ?? "the task to start", said);
    return () => {
      stop();
      if (box) box.readOnly = false;
    };
  }

  /** Not while one of the page's own boxes is in use. */
  focusReply() {
    const active = document.activeElement;
    if (this.root.contains(active) || !active.matches("input, textarea")) this.composer.querySelector("textarea")?.focus();
  }

  keep(sentDraft) {
    const { over, unreachable, checkpoint, seed } = this.view;
    if (over || unreachable) return forgetGame();
    sentDraft?.clear();
    keepGame({ checkpoint, seed: seed == null ? null : stringify(seed) });
  }

  draw() {
    const { view } = this;
    const episode = { seat: view.seat, final_observation: view.observation };
    const talk = view.messages && [view.replay && scenarioFold(view.replay), transcript(view.messages, { focus: view.messages.length - 1, extras: () => null }), view.replay && aftermath(view.replay)];
    fill(this.stage, talk || drawObservation(view.observation, { episode, grid: view.grid }));
    fill(this.composer);
    // An agent reads its system prompt first, and so should a person.
    if (view.messages?.[0].role === "system" && !view.count) this.stage.querySelector('[data-message="0"] > details')?.setAttribute("open", "");
    if (view.messages) requestAnimationFrame(() => (this.stage.scrollTop = this.stage.scrollHeight));
    const facts = [view.player, view.seat, view.messages ? `task ${view.task}` : view.seed != null && `seed ${view.seed}`].filter(Boolean).join(" · ");
    fill(
      this.body,
      el(".row", el("b.turn", view.over ? "Game over" : `Step ${view.count + 1}`), el("span.grow.dim", facts), (!view.messages || view.return != null) && el("b.turn", `Return ${signed(view.return)}`)),
      view.over ? this.ending() : view.awaits_grader ? button("Ask the grader again", () => this.send("finish")) : this.moves(),
      view.instructions && fold("Rules", () => longText(view.instructions)),
      (!view.messages || view.steps.some((step) => step.info)) && el("ol.play-steps", { start: view.count - view.steps.length + 1 }, view.steps.map(listedStep)),
    );
  }

  moves() {
    const { controls, fork, moved } = this.view;
    const was = fork && !moved ? fork.was : null;
    const words = was && fork.words ? wordsForm(fork.words, fork.takes_text, this.draft("words"), Boolean(controls.reply)) : null;
    const act = async (action, draft) => (await this.send("act", { action, words: words?.read() }, draft)) && this.draft("words").clear();
    const replied = was?.[controls.reply];
    if (controls.reply) {
      const draft = this.draft("reply");
      fill(this.composer, replyBox({ hasUser: this.view.has_user, step: this.view.count, was: replied ?? "" }, draft, (text) => act({ [controls.reply]: text }, draft)));
    }
    return [
      was && el(".was", replied == null ? "It took " : "It replied ", el("b", clip(brief(was), 120)), ` and ended with return ${signed(fork.return)}. ${controls.reply ? `Write another reply${controls.forms.length ? ", or make a call" : ""}` : "Choose another action"}.`),
      words?.node,
      actionControls(controls, replied == null ? was : null, act, (text) => this.complain(text), (name) => this.draft(name)),
      fork && moved && this.helper.draw(fork.policies),
      el(".row", button("End and save", () => this.end(), null, { disabled: !moved }), button("Discard", () => this.discard())),
    ];
  }

  /** Asks first if the game holds a move, or something typed. */
  async mayDiscard() {
    const kept = keptGame();
    const loss = kept?.checkpoint ? `Its moves are stored as episode ${kept.checkpoint}, which will be deleted.` : "What you typed in it will be lost.";
    return !holdsWork(kept) || confirmLoss(this.root, "Discard this game?", `${loss} This cannot be undone.`, "Discard the game");
  }

  async end() {
    const loss = "Only the user can end a conversation so that it is graded. To get there, reply that you are done.";
    if (this.view.has_user && !(await confirmLoss(this.root, "Store it as not solved?", loss, "End it unsolved"))) return;
    this.send("finish");
  }

  async discard() {
    if (!(await this.mayDiscard())) return;
    this.complain("");
    await this.leave(true);
    this.invite();
  }

  ending() {
    const { stored, status, fork } = this.view;
    const note = stored ? storedNote(stored, status, this.settings.fork?.episode, fork?.pairs) : el("div", "You made no move, so nothing was stored.");
    if (!this.view.messages) return [note, el(".row", this.startButton(fork ? "Fork again" : "New game"))];
    const { replay } = this.view;
    const verdict = replay?.success != null && el(replay.success ? "b.solved.good" : "b.solved.bad", replay.success ? "✓ Solved" : "✕ Not solved");
    const next = el("button.primary.again", { type: "button", onclick: () => document.querySelector(NEXT_TASK)?.click() }, "Next task", el("kbd", "n"));
    const ways = this.settings.has_next ? [next, button("Play it again", () => this.start())] : this.startButton(fork ? "Fork again" : "Play it again");
    return [verdict, el(".row", ways), note, replay && el("div", { role: "region", "aria-label": "Grades" }, grades(replay, null))];
  }
}

export function mount(root, settings, signal) {
  const game = new Game(root, settings, signal);
  if (settings.fork && !settings.observed) game.edit();
  else game.open();
}
