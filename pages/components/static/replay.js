// One episode, step by step. Frame i shows what was seen before step i; the last frame shows the end.
import { blind, inSight } from "./blind.js";
import { bubble, chat } from "./chat.js";
import { decisiveBadge, diagnosisOf, drawDiagnosis, plotChance } from "./diagnosis.js";
import { aftermath, aftermathInBrief, scenarioFold } from "./dialogue.js";
import { button, count, debounced, el, fill, json } from "./dom.js";
import { describeFinding, findingBadges, findingsAt, findingsOf } from "./findings.js";
import { grades } from "./grades.js";
import { Highlighter, messagesWithHits, searchPattern } from "./hits.js";
import { drawOutline, LISTED_STEPS, markBadge, markOf } from "./outline.js";
import { plot } from "./plot.js";
import { advice } from "./quality.js";
import { infoAfterMessages, stepInfo } from "./step_info.js";
import { isConversation, transcript } from "./transcript.js";
import { unreadParts } from "./unread.js";
import { drawObservation } from "./views.js";

const PLAY_MILLISECONDS = 700;
const TABS = ["Replay", "Chat", "JSON"];

export class Replay {
  episode = null;
  frame = 0;
  #tab = "Replay";
  #timer = null;
  #transcript = null;
  #pointers = { words: [], findings: [], tools: [], has: [] };
  #hits = [];
  #hit = -1;

  constructor(onframe, onfork, onkeep, onsay, onrepair) {
    Object.assign(this, { onframe, onfork, onkeep, onsay, onrepair });
    this.advice = el(".advice");
    this.stage = el(".stage", { tabIndex: 0, role: "region", "aria-label": "Episode", onclick: (event) => this.#select(event.target) });
    this.steps = el(".steps");
    this.chart = el(".chart");
    this.grades = el(".grades", { tabIndex: 0, role: "region", "aria-label": "Grades" });
    this.tabs = el(".tabs");
    this.position = el("span.position");
    this.playButton = button("", () => this.togglePlay(), null, { className: "rb-play" });
    this.scrubber = el("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => this.seek(+this.scrubber.value) });
    this.jumps = el(".row.jumps");
    this.highlighter = new Highlighter(this.stage);
    const transport = el(
      ".row",
      this.playButton,
      button("←", () => this.seek(this.frame - 1), null, { "aria-label": "Previous step", "data-repeats": "" }),
      button("→", () => this.seek(this.frame + 1), null, { "aria-label": "Next step", "data-repeats": "" }),
      this.scrubber,
      this.position,
      this.jumps,
      this.tabs,
    );
    this.node = el(".replay", this.stage, el(".side", this.steps, this.advice, this.grades, this.chart), transport);
    this.drawChart = debounced(() => this.#chart(), 80);
  }

  get lastFrame() {
    return Math.max(0, this.episode.steps.length - (this.episode.final_observation ? 0 : 1));
  }

  get tab() {
    return this.#tab;
  }

  /** The steps of the message that gave this frame's step. One message may hold several calls. */
  get stepsOfMessage() {
    return this.#stepsOf(this.episode.step_messages[this.frame]) ?? [this.frame];
  }

  /** Without an episode, shows `placeholder`. Without a frame, starts where the filter points. */
  show(episode, frame = null, placeholder = "Loading…") {
    this.episode = episode;
    this.#transcript = null;
    this.pause();
    this.chart.style.visibility = "hidden";
    this.isConversation = Boolean(episode) && isConversation(episode);
    this.rewardedSteps = episode?.steps.filter((step) => step.reward).length;
    fill(this.grades, episode && [drawDiagnosis(episode, this.onrepair), aftermathInBrief(episode, () => this.#showEnd()), grades(episode, (step) => this.goTo(step))]);
    // A chart of one reward would say nothing more.
    this.chart.style.display = blind.on || (this.isConversation && this.rewardedSteps < 2 && !episode.repair) ? "none" : "";
    this.#search(searchPattern(this.#pointers.words));
    if (episode) return frame == null ? this.#start() : this.#go(frame);
    fill(this.stage, el(".empty", placeholder));
    fill(this.steps);
    fill(this.advice);
    fill(this.position);
  }

  seek(frame) {
    this.pause();
    if (this.episode) this.#go(frame);
  }

  /** What the filter looks for inside episodes. */
  pointAt(pointers) {
    this.#pointers = pointers;
  }

  /** Shows a step's message. With a quote, that is highlighted in place of the search. */
  goTo(step, quote) {
    if (!this.episode) return;
    this.seek(step);
    const node = this.#messageNode(this.episode.step_messages[step]);
    if (node) this.#scrollTo(node);
    if (!quote) return;
    this.#search(searchPattern([quote]));
    const index = this.#hits.find((each) => this.#frameOf(each) === step) ?? this.#hits[0];
    if (index != null) this.#showHit(index);
  }

  /** Each of these goes round to the first again, and says what it did. */
  nextFinding(kind) {
    const findings = findingsOf(this.episode).filter((finding) => !kind || finding.kind === kind);
    const next = findings.find(({ step }) => step > this.frame) ?? findings[0];
    if (!next) return kind ? "No call failed in this episode." : "This episode has no finding.";
    this.goTo(next.step);
    return `Step ${next.step + 1}: ${findingsAt(this.episode, [next.step]).map(describeFinding).join(", ")}.`;
  }

  nextHit() {
    if (!this.highlighter.pattern) return "Add words to the filter to search for them.";
    const isPast = (index) => (this.#hit >= 0 && this.#frameOf(this.#hit) === this.frame ? index > this.#hit : this.#frameOf(index) >= this.frame);
    const next = this.#hits.find(isPast) ?? this.#hits[0];
    if (next == null) return "No message holds these words.";
    this.#showHit(next);
    return `Hit ${this.#hits.indexOf(next) + 1} of ${this.#hits.length}.`;
  }

  #search(pattern) {
    this.highlighter.show(pattern);
    this.#hits = this.episode ? messagesWithHits(this.episode.messages, pattern) : [];
    this.#hit = -1;
    const findings = findingsOf(this.episode);
    const failed = findings.filter(({ kind }) => kind === "failed-call");
    const jump = (found, name, key, action) => found.length > 0 && button(`${name} ${count(found.length)}`, () => this.onsay(action()), key, { title: `Go to the next of the ${name.toLowerCase()}` });
    const steps = [...new Set(findings.map(({ step }) => step))];
    fill(this.jumps, jump(failed, "Failures", "w", () => this.nextFinding("failed-call")), jump(steps, "Findings", "i", () => this.nextFinding()), jump(this.#hits, "Hits", "h", () => this.nextHit()));
  }

  #start() {
    this.#go(0);
    const [marked] = Object.keys(this.episode.marks ?? {});
    if (marked && this.#pointers.has.includes("mark")) return this.goTo(+marked);
    if (!this.isConversation) return;
    const { findings: kinds, tools } = this.#pointers;
    const wanted = findingsOf(this.episode).filter(({ kind }) => kinds.includes(kind) || kinds.includes("any"));
    const finding = wanted.find(({ detail }) => tools.includes(detail)) ?? wanted[0];
    // A system prompt's words are the same in every episode.
    const hit = this.#hits.find((index) => this.episode.messages[index].role !== "system");
    if (hit != null) this.#showHit(hit);
    else if (finding) this.goTo(finding.step);
  }

  #showHit(index) {
    this.#hit = index;
    this.pause();
    this.#go(this.#frameOf(index), false, index);
    const node = this.#messageNode(index);
    if (node) this.#scrollTo(this.highlighter.uncover(node) ?? node);
  }

  /** After its marks have changed. */
  refresh() {
    if (!this.episode) return;
    this.#drawSteps();
    this.#drawMarks();
  }

  /** Brings the current step's message into view, if none of it is. */
  reveal() {
    const node = this.#messageNode(this.episode.step_messages[this.frame]);
    const [own, stage] = [node, this.stage].map((each) => each?.getBoundingClientRect());
    if (own && (own.bottom < stage.top || own.top > stage.bottom)) this.#scrollTo(node);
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
    this.#tab = TABS.find((known) => known.toLowerCase() === tab.toLowerCase()) ?? TABS[0];
    this.#transcript = null;
    if (this.episode) this.#go(this.frame);
  }

  #go(frame, scroll = true, message = null) {
    this.frame = Math.min(Math.max(0, frame), this.lastFrame);
    const { steps } = this.episode;
    Object.assign(this.scrubber, { max: this.lastFrame, value: this.frame });
    fill(this.position, this.frame < steps.length ? `Step ${count(this.frame + 1)} of ${count(steps.length)}` : "End");
    fill(this.tabs, TABS.map((tab) => button(tab, () => this.setTab(tab), null, { "aria-pressed": tab === this.#tab })));
    this.#drawSteps();
    this.#drawStage(scroll, message);
    this.drawChart();
    this.onframe();
  }

  #drawStage(scroll, message) {
    const { steps, final_observation: final, messages, step_messages: answers, error } = this.episode;
    const step = steps[this.frame];
    const seen = step ? step.observation : final;
    const unfit = this.episode.profile_fault && el(".banner.error", `Its profile cannot show it, so it is left out of exports. ${this.episode.profile_fault}`);
    const banner = [error && el(".banner.error", `Ended in error: ${error}`), unfit, unreadParts(this.episode)];
    if (this.#tab === "JSON") return fill(this.stage, json(steps.length > LISTED_STEPS ? (step ?? final) : this.#asShown()));
    if (this.#tab === "Replay" && seen && !this.isConversation) {
      const after = steps[this.frame + 1]?.observation ?? final;
      const reply = messages[answers[this.frame]];
      const outcome = [reply?.meta && bubble(reply), stepInfo(steps, this.frame)].filter(Boolean);
      return fill(this.stage, banner, drawObservation(seen, { action: step?.action, after, episode: this.episode, grid: this.episode.grids?.[this.frame] }), outcome.length > 0 && el(".reply", outcome));
    }
    const focus = message ?? answers[this.frame] ?? messages.length - 1;
    // A transcript that is on screen stays, with its open folds and its selected text.
    if (!this.#transcript?.isConnected || !this.#messageNode(focus)) {
      this.#transcript = (this.#tab === "Replay" ? transcript : chat)(messages, { focus, extras: (at) => el("span.standing", this.#standing(at)), after: infoAfterMessages(this.episode) });
      fill(this.stage, banner, scenarioFold(this.episode), this.#transcript, aftermath(this.episode));
      this.#transcript.classList.add("rb-selectable");
    }
    this.#drawMarks();
    const end = !step && message == null && this.stage.querySelector(".rb-aftermath");
    if (scroll) this.#scrollTo(end || (this.frame ? this.#messageNode(focus) : this.stage.querySelector(".rb-divider")));
  }

  #showEnd() {
    if (this.#tab === "JSON") this.setTab(TABS[0]);
    this.seek(this.lastFrame);
  }

  #asShown() {
    const { id, env, reference, steps, judgements } = this.episode;
    const messages = this.episode.messages.map(({ markdown, handed, ...stored }) => stored);
    if (!blind.on) return { ...this.episode, messages, tree: undefined };
    return { id, env, reference, steps: steps.map(({ observation, action }) => ({ observation, action })), messages, judgements: inSight(judgements) };
  }

  #messageNode(index) {
    return this.#transcript?.isConnected ? this.#transcript.querySelector(`[data-message="${index}"]`) : null;
  }

  /** To a node or a range. */
  #scrollTo(target) {
    if (!target) return this.stage.scrollTo(0, 0);
    const [own, stage] = [target, this.stage].map((each) => each.getBoundingClientRect());
    this.stage.scrollTop += own.top - stage.top - Math.max(0, Math.min(stage.height / 3, stage.height - own.height));
  }

  #stepsOf(message) {
    const answers = this.episode.step_messages;
    const first = message == null ? -1 : answers.indexOf(message);
    if (first < 0) return null;
    const steps = [first];
    while (answers[steps.at(-1) + 1] === message) steps.push(steps.at(-1) + 1);
    return steps;
  }

  /** What a message's heading says of its step. */
  #standing(message) {
    const steps = this.#stepsOf(message);
    if (!steps) return null;
    const marks = steps.map((step) => markOf(this.episode, step));
    const numbers = steps.length > 1 ? `steps ${steps[0] + 1} to ${steps.at(-1) + 1}` : `step ${steps[0] + 1}`;
    return [el(steps.includes(this.frame) ? "span.here" : "span", ` · ${numbers} `), findingBadges(findingsAt(this.episode, steps)), decisiveBadge(this.episode, steps[0]), markBadge(marks.includes("skip") ? "skip" : marks[0])];
  }

  #drawMarks() {
    for (const node of this.#transcript?.querySelectorAll(".rb-assistant[data-message]") ?? []) {
      fill(node.querySelector(".rb-standing"), this.#standing(+node.dataset.message));
    }
  }

  /** A message's step: for a result that of its call, for a question that of its answer. */
  #frameOf(index) {
    const { messages, step_messages: answers } = this.episode;
    const isResult = messages[index].role === "tool";
    const frame = isResult ? answers.findLastIndex((at) => at != null && at < index) : answers.findIndex((at) => at >= index);
    return frame < 0 && !isResult ? this.lastFrame : Math.max(0, frame);
  }

  #select(target) {
    const node = target.closest("[data-message]");
    if (!node || !this.#transcript?.contains(node)) return;
    this.pause();
    this.#go(this.#frameOf(+node.dataset.message), false, +node.dataset.message);
  }

  #drawSteps() {
    const { marks, step_quality: quality } = this.episode;
    const advised = marks[this.frame] !== "keep" && !blind.on && advice(quality?.[this.frame], this.onfork);
    if (advised) advised.append(" ", button("Keep", this.onkeep, "s", { title: "It is sound, whatever the estimate" }));
    fill(this.advice, advised);
    drawOutline(this.steps, this, new Set(this.#hits.map((index) => this.#frameOf(index))));
  }

  async #chart() {
    const episode = this.episode;
    if (diagnosisOf(episode)) {
      await plotChance(this.chart, episode, episode.repair);
      if (episode === this.episode) this.chart.style.visibility = "";
      return;
    }
    if (this.chart.style.display || !episode?.steps.some((step) => step.reward != null)) return;
    let sum = 0;
    const y = [0, ...episode.steps.map((step) => (sum += step.reward ?? 0))];
    if (episode.meta.bad_reward || !Number.isFinite(sum)) return;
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
