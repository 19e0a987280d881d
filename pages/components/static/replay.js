// One episode, step by step. Frame i shows what was seen before step i; the last frame shows the end.
import { bubble, chat } from "./chat.js";
import { button, clip, count, debounced, el, fill, json, signed } from "./dom.js";
import { plot } from "./plot.js";
import { advice, verdictBadge } from "./quality.js";
import { brief } from "./view_fields.js";
import { drawObservation } from "./views.js";

const PLAY_MILLISECONDS = 700;
const LISTED_STEPS = 40;
const TABS = ["Replay", "Chat", "JSON"];

export class Replay {
  episode = null;
  frame = 0;
  #tab = "Replay";
  #timer = null;

  constructor(onframe, onfork) {
    Object.assign(this, { onframe, onfork });
    this.advice = el(".advice");
    this.stage = el(".stage", { tabIndex: 0, role: "region", "aria-label": "Episode" });
    this.steps = el(".steps");
    this.chart = el(".chart");
    this.tabs = el(".tabs");
    this.position = el("span.position");
    this.playButton = button("", () => this.togglePlay(), null, { className: "rb-play" });
    this.scrubber = el("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => this.seek(+this.scrubber.value) });
    const transport = el(
      ".row",
      this.playButton,
      button("←", () => this.seek(this.frame - 1), null, { "aria-label": "Previous step" }),
      button("→", () => this.seek(this.frame + 1), null, { "aria-label": "Next step" }),
      this.scrubber,
      this.position,
      this.tabs,
    );
    this.node = el(".replay", this.stage, el(".side", this.steps, this.advice, this.chart), transport);
    this.drawChart = debounced(() => this.#chart(), 80);
  }

  get lastFrame() {
    return Math.max(0, this.episode.steps.length - (this.episode.final_observation ? 0 : 1));
  }

  /** Without an episode, shows `placeholder`. */
  show(episode, frame = 0, placeholder = "Loading…") {
    this.episode = episode;
    this.pause();
    this.chart.style.visibility = "hidden";
    if (episode) return this.#go(frame);
    fill(this.stage, el(".empty", placeholder));
    fill(this.steps);
    fill(this.advice);
    fill(this.position);
  }

  seek(frame) {
    this.pause();
    if (this.episode) this.#go(frame);
  }

  /** After its marks have changed. */
  refresh() {
    if (this.episode) this.#drawSteps();
  }

  togglePlay() {
    if (this.#timer || !this.episode) return this.pause();
    if (this.frame === this.lastFrame) this.#go(0);
    fill(this.playButton, "Pause", el("kbd", "space"));
    this.#timer = setInterval(() => {
      this.#go(this.frame + 1);
      if (this.frame === this.lastFrame) this.pause();
    }, this.lastFrame > 50 ? PLAY_MILLISECONDS / 5 : PLAY_MILLISECONDS);
  }

  pause() {
    this.#timer = clearInterval(this.#timer);
    fill(this.playButton, "Play", el("kbd", "space"));
  }

  setTab(tab = TABS[(TABS.indexOf(this.#tab) + 1) % TABS.length]) {
    this.#tab = tab;
    if (this.episode) this.#go(this.frame);
  }

  #go(frame) {
    this.frame = Math.min(Math.max(0, frame), this.lastFrame);
    const { steps } = this.episode;
    Object.assign(this.scrubber, { max: this.lastFrame, value: this.frame });
    fill(this.position, this.frame < steps.length ? `Step ${count(this.frame + 1)} of ${count(steps.length)}` : "End");
    fill(this.tabs, TABS.map((tab) => button(tab, () => this.setTab(tab), null, { "aria-pressed": tab === this.#tab })));
    this.#drawStage();
    this.#drawSteps();
    this.drawChart();
    this.onframe();
  }

  #drawStage() {
    const { steps, final_observation: final, messages, step_messages: answers, error } = this.episode;
    const step = steps[this.frame];
    const seen = step ? step.observation : final;
    const banner = error && el(".banner.error", `Ended in error: ${error}`);
    if (this.#tab === "JSON") return fill(this.stage, json(steps.length > LISTED_STEPS ? (step ?? final) : this.episode));
    // What a model said is all there is to see when it never managed a move.
    if (this.#tab === "Replay" && seen && (steps.length || messages.length < 2)) {
      const after = steps[this.frame + 1]?.observation ?? final;
      const reply = messages[answers[this.frame]];
      return fill(this.stage, banner, drawObservation(seen, { action: step?.action, after, episode: this.episode }), reply?.meta && el(".reply", bubble(reply)));
    }
    const focus = answers[this.frame] ?? messages.length - 1;
    const here = el("span.here", step ? ` · step ${this.frame + 1}` : "");
    fill(this.stage, banner, chat(messages, { focus, extras: (at) => at === focus && here }));
    this.stage.scrollTop = this.frame ? here.offsetTop - this.stage.clientHeight / 3 : 0;
  }

  #drawSteps() {
    const { steps, status, marks, step_quality: quality } = this.episode;
    fill(this.advice, marks[this.frame] !== "keep" && advice(quality?.[this.frame], this.onfork));
    const from = Math.max(0, Math.min(this.frame - LISTED_STEPS / 2, steps.length - LISTED_STEPS));
    const line = (at, number, text, reward) =>
      el("button.step", { onclick: () => this.seek(at), tabIndex: -1, "aria-current": at === this.frame }, el("span.dim", number), el("span.grow", text), reward);
    const lines = steps.slice(from, from + LISTED_STEPS).map((step, at) => line(from + at, count(from + at + 1), clip(brief(step.action), 80), [marks[from + at] !== "keep" && verdictBadge(quality?.[from + at]), marks[from + at] === "skip" && el("span.badge.bad", "skipped"), el("b", signed(step.reward))]));
    if (this.lastFrame === steps.length && from + LISTED_STEPS >= steps.length) lines.push(line(steps.length, " ", `End: ${status}`));
    fill(this.steps, el(".step.dim.head", el("span", "#"), el("span.grow", "Action"), "Reward"), lines);
    const current = lines[this.frame - from];
    if (lines.length > 6 && current) this.steps.scrollTop = current.offsetTop - this.steps.clientHeight / 2;
  }

  async #chart() {
    const episode = this.episode;
    if (!episode?.steps.some((step) => step.reward != null)) return;
    let sum = 0;
    const y = [0, ...episode.steps.map((step) => (sum += step.reward ?? 0))];
    const colour = getComputedStyle(this.chart).getPropertyValue("--st-primary-color");
    const traces = [
      { y, mode: "lines", line: { color: colour }, hovertemplate: "%{y} after step %{x}<extra></extra>" },
      { x: [this.frame], y: [y[this.frame]], mode: "markers", marker: { color: colour, size: 9 }, hoverinfo: "skip" },
    ];
    const xaxis = { title: { text: "Steps taken", standoff: 2 }, dtick: y.length < 9 ? 1 : undefined };
    await plot(this.chart, traces, { xaxis, yaxis: { title: { text: "Cumulative reward" } } });
    if (episode === this.episode) this.chart.style.visibility = "";
  }
}
