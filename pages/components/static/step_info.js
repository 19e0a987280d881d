// @ts-check
// What an environment said beside a step's reward. Reviewers see it, and its player never did.
import { blind } from "./blind.js";
import { count, el, signed } from "./dom.js";
import { fields } from "./view_fields.js";

/** @typedef {{reward: number | null, info?: Record<string, unknown> | null}} Step */

/**
 * Blind labelling hides it, since it tells the outcome.
 * @param {Step | undefined} step
 */
export const showsInfo = (step) => Boolean(step?.info) && !blind.on;

/**
 * Draws the info of the step that a frame shows. The end has that of the last step, which often holds the grade.
 * @param {Step[]} steps
 * @param {number} frame
 */
export function stepInfo(steps, frame) {
  const at = Math.min(frame, steps.length - 1);
  const step = steps[at];
  if (!showsInfo(step)) return null;
  const reward = step.reward == null ? "no reward" : `reward ${signed(step.reward)}`;
  return el(".step-info", el("div", el("b", `Step ${count(at + 1)} · ${reward}`), el("span.dim", " · not shown to the model")), fields(step.info));
}

/**
 * Gives what follows each message of a transcript. One message may have taken several steps.
 * @param {{steps: Step[], step_messages: (number | null)[]}} episode
 */
export function infoAfterMessages({ steps, step_messages: answers }) {
  /** @type {Map<number | null, number[]>} */
  const stepsOf = new Map();
  for (const [at, message] of answers.entries()) {
    if (steps[at].info) stepsOf.set(message, [...(stepsOf.get(message) ?? []), at]);
  }
  return (/** @type {number} */ message) => stepsOf.get(message)?.flatMap((at) => stepInfo(steps, at) ?? []) ?? [];
}
