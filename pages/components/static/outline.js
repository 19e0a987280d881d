// @ts-check
// The steps of an episode, a line each, with their findings, search hits, marks and rewards.
import { blind } from "./blind.js";
import { decisiveBadge } from "./diagnosis.js";
import { clip, count, el, fill, signed } from "./dom.js";
import { findingsAt, findingSigns } from "./findings.js";
import { verdictBadge } from "./quality.js";
import { showsInfo } from "./step_info.js";
import { brief } from "./view_fields.js";

export const LISTED_STEPS = 40;
/** @type {Record<string, [string, string]>} */
const MARKS = { skip: ["span.badge.bad.skipped", "⊘ skipped"], keep: ["span.badge.good", "✓ kept"], context: ["span.badge.dim", "context only"] };

/** @param {string} mark */
export const markBadge = (mark) => mark in MARKS && el(...MARKS[mark]);

/**
 * A reviewer's mark, or else whether a repair has the step only as context.
 * @param {{marks: Record<number, string>, context_steps?: number[]}} episode
 * @param {number} step
 */
export const markOf = ({ marks, context_steps: context }, step) => marks[step] || (context?.includes(step) ? "context" : "");

/**
 * @param {HTMLElement} node
 * @param {any} replay
 * @param {Set<number>} hits The steps that hold a search hit.
 */
export function drawOutline(node, replay, hits) {
  const { episode, frame } = replay;
  const { steps, status, marks, step_quality: quality } = episode;
  const hasRewards = !blind.on && (!replay.isConversation || replay.rewardedSteps > 0);
  const from = Math.max(0, Math.min(frame - LISTED_STEPS / 2, steps.length - LISTED_STEPS));
  /**
   * @param {number} at
   * @param {string} text
   * @param {unknown[]} badges
   */
  const line = (at, text, badges = []) =>
    el("button.step", { onclick: () => replay.goTo(at), tabIndex: -1, "aria-current": at === frame }, el("span.dim", at < steps.length ? count(at + 1) : " "), el("span.grow", text), badges);
  const lines = Array.from({ length: Math.min(LISTED_STEPS, steps.length) }, (_, offset) => {
    const at = from + offset;
    const { action, reward } = steps[at];
    return line(at, clip(brief(episode.named_actions?.[at] ?? action), 80), [
      hits.has(at) && el("span.badge.hit", { title: "Holds a search hit" }, "hit"),
      findingSigns(findingsAt(episode, [at])),
      decisiveBadge(episode, at),
      marks[at] !== "keep" && !blind.on && verdictBadge(quality?.[at]),
      markBadge(markOf(episode, at)),
      showsInfo(steps[at]) && el("span.badge.dim", { title: "The environment said more about this step" }, "info"),
      hasRewards && (reward != null || !replay.isConversation) && el("b", signed(reward)),
    ]);
  });
  if (replay.lastFrame === steps.length && from + LISTED_STEPS >= steps.length) lines.push(line(steps.length, `End: ${status}`));
  fill(node, el(".step.dim.head", el("span", "#"), el("span.grow", "Action"), hasRewards && "Reward"), lines);
  const current = lines[frame - from];
  if (lines.length > 3 && current && frame) node.scrollTop = current.offsetTop - node.clientHeight / 2;
  else if (lines.length > 6) requestAnimationFrame(() => replay.frame || node.scrollTo(0, 0));
}
