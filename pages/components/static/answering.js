// @ts-check
// A rubric's questions above the episode. A digit answers the current one, and the last answer shows the next episode.
import { get } from "./api.js";
import { isOwn, standingAnswers } from "./blind.js";
import { button, clip, el, fill } from "./dom.js";

const DIGITS = [..."1234567890"];

/** @typedef {{name: string, text: string, options: string[], takes: string, low: number | null, high: number | null}} Question */
/** @typedef {{title: string, instructions: string, questions: Question[]}} Rubric */

/**
 * Each answer that has a button, with its key. A short scale has its own digits for keys.
 * @param {Question} question
 * @returns {[string, string | undefined][]}
 */
function choicesOf({ options, low, high }) {
  if (options.length) return options.map((option, at) => [option, DIGITS[at]]);
  if (low === null || high === null || low < 0 || high > 9 || high - low < 2) return [];
  return DIGITS.toSorted().filter((digit) => +digit >= low && +digit <= high).map((digit) => [digit, digit]);
}

export class Answering {
  /** @type {Rubric | null} */
  rubric = null;
  #at = 0;
  /** @type {unknown} */
  #item = null;

  /** @param {any} review */
  constructor(review) {
    this.review = review;
    this.node = el(".questions", { hidden: true, role: "group", "aria-label": "Rubric" });
    this.tabs = el(".row.question-tabs");
    this.asked = el(".row.question");
    this.number = el("input.number", { inputMode: "decimal", "aria-label": "Your answer", onkeydown: (/** @type {KeyboardEvent} */ event) => this.#onNumberKey(event) });
    fill(this.node, this.tabs, this.asked);
    const options = review.settings.rubrics.map((/** @type {string} */ title) => el("option", { value: title }, title));
    const onchange = () => {
      this.picker.blur();
      this.choose(this.picker.value).then(() => review.redraw());
    };
    this.picker = el("select", { "aria-label": "Rubric to answer", hidden: !options.length, onchange }, el("option", { value: "" }, "No rubric"), options);
  }

  get bindings() {
    return [
      { keys: DIGITS, does: "Answer the rubric's question, and go on", action: (/** @type {string} */ key) => this.#onDigit(key) },
      { keys: ["q"], does: "Next question of the rubric", action: () => this.#turnTo(this.#isDone ? 0 : this.#at + 1) },
    ];
  }

  /** @param {string | null} title */
  async choose(title) {
    try {
      this.rubric = title ? await get("rubric", { title }) : null;
    } catch (error) {
      this.rubric = null;
      this.review.say(/** @type {Error} */ (error).message, true);
    }
    this.picker.value = this.rubric?.title ?? "";
    this.#at = 0;
    this.#reopen();
  }

  /** Whether the last question about the last episode has just been answered. */
  get #isDone() {
    return this.review.hasRunOut("answer");
  }

  #reopen() {
    if (this.#isDone) this.review.ranOut = null;
  }

  /** @param {number} at */
  #turnTo(at) {
    if (!this.rubric) return;
    this.#reopen();
    this.#at = at % this.rubric.questions.length;
    this.number.value = "";
    this.draw();
  }

  /** @param {string} key */
  #onDigit(key) {
    if (!this.rubric) return;
    if (this.#isDone) {
      this.review.say("Nothing was changed: that was the last episode. To change an answer, choose its question.", true);
      return;
    }
    const question = this.rubric.questions[this.#at];
    const choices = choicesOf(question);
    const choice = choices.find(([, its]) => its === key);
    if (choice) this.#answer(choice[0]);
    else if (choices.length) this.review.say(`${question.name} takes ${question.takes}.`, true);
    else Object.assign(this.number, { value: key }).focus();
  }

  /** @param {KeyboardEvent} event */
  #onNumberKey(event) {
    if (event.key !== "Enter" || !this.rubric) return;
    const { name, takes, low, high } = this.rubric.questions[this.#at];
    const value = Number(this.number.value.trim() || NaN);
    if (!Number.isFinite(value) || value < (low ?? -Infinity) || value > (high ?? Infinity)) return this.review.say(`${name} takes ${takes}.`, true);
    this.number.blur();
    return this.#answer(String(value));
  }

  /** @param {string} value */
  #answer(value) {
    if (!this.rubric) return;
    const { title, questions } = this.rubric;
    if (!this.review.judging.answer(title, questions[this.#at].name, value)) return;
    const isLast = this.#at === questions.length - 1;
    if (value === "none") return;
    this.#turnTo(this.#at + 1);
    if (isLast) this.review.goOn("answer");
  }

  /** @param {string | undefined} name The question to go back to, after an undo. */
  returnTo(name) {
    const at = this.rubric?.questions.findIndex((question) => question.name === name) ?? -1;
    if (at >= 0) this.#turnTo(at);
  }

  draw() {
    const item = this.review.queue?.current;
    this.node.hidden = !this.rubric || !item;
    if (!this.rubric || !item) return;
    // The questions are about the try, so the current one stays while its parts are read.
    if (this.review.queue.entry !== this.#item) this.#at = 0;
    this.#item = this.review.queue.entry;
    const { title, instructions, questions } = this.rubric;
    const answers = standingAnswers(item.replay?.judgements ?? []).filter((said) => said.rubric === title && isOwn(said));
    /** @param {Question} question */
    const own = (question) => answers.find((said) => said.question === question.name)?.value;
    const tabs = questions.map((each, at) => button(`${each.name}: ${clip(own(each) ?? "?", 20)}`, () => this.#turnTo(at), null, { "aria-pressed": at === this.#at && !this.#isDone }));
    fill(this.tabs, tabs, questions.length > 1 && el("kbd", "q"), el("span.grow.dim", { title: instructions }, instructions));
    if (this.#isDone) {
      const report = el("a", { href: `/rubrics?${new URLSearchParams({ rubric: title })}` }, "See the answers");
      fill(this.asked, el("b", { role: "status" }, "✓ That was the last question about the last episode."), report);
      return;
    }
    const question = questions[this.#at];
    const choices = choicesOf(question).map(([value, key]) => button(value, () => this.#answer(value), key === value ? null : key, { "aria-pressed": own(question) === value }));
    const withdraw = own(question) && button("✕", () => this.#answer("none"), null, { "aria-label": "Withdraw your answer" });
    // Drawing it anew would take the focus from a number that is being typed.
    if (document.activeElement === this.number) return;
    this.number.placeholder = question.takes;
    fill(this.asked, el("b.text", { dir: "auto" }, question.text), choices.length ? choices : this.number, withdraw);
  }
}
