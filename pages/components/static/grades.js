// @ts-check
// What an episode's graders made of it, beside the reference that its player never saw.
import { blind } from "./blind.js";
import { asText, el, fold, json, longText } from "./dom.js";
import { expectedCalls } from "./findings.js";

/** @typedef {{value: number | null, scorer: string, explanation: string, extracted?: string, doubt?: string, first_opinion?: number}} Score */

/** A server's own scores are on any scale, so 1 is no pass mark for them. */
const OF_A_SERVER = new Set(["grade", "rewards"]);

/**
 * @param {number | null} value
 * @param {boolean} judges
 */
function verdict(value, judges) {
  if (value === null) return el("span.badge.unsure", "! failed");
  if (!judges) return String(+Number(value).toFixed(3));
  return el(value >= 1 ? "span.badge.good" : "span.badge.bad", `${value >= 1 ? "✓" : "✗"} ${+Number(value).toFixed(3)}`);
}

/**
 * @param {string} name
 * @param {Score} score
 * @param {boolean} judges Whether 1 means solved.
 */
const drawScore = (name, { value, scorer, explanation, extracted, doubt, first_opinion: first }, judges) =>
  el(
    ".grade",
    el("div", el("b", { title: scorer }, name), " ", verdict(value, judges), !judges && scorer && el("span.dim", ` · ${scorer}`)),
    extracted != null && [el(".dim", "Extracted"), longText(extracted)],
    explanation && longText(explanation, ".text.dim"),
    first != null && el(".dim", `The grader itself gave ${Number(first)}.`),
    doubt && [el("div", el("span.badge.unsure", "? doubtful")), longText(doubt, ".text.dim")],
  );

const EXPECTATION = new Set(["state", "actions", "outputs", "assertions"]);

/** @type {(title: string, texts: unknown) => HTMLElement[]} */
const listed = (title, texts) => (Array.isArray(texts) ? texts.map((text) => el("div", el("span.dim", title), asText(text))) : []);

/**
 * What a task expects beside its calls, in words. Null if its reference is an answer.
 * @param {any} reference
 */
function expectedWords(reference) {
  const isExpectation = Object.getPrototypeOf(reference) === Object.prototype && Object.keys(reference).every((part) => EXPECTATION.has(part));
  if (!isExpectation) return null;
  return [reference.actions?.length === 0 && el("b", "No call is expected"), ...listed("Must say: ", reference.outputs), ...listed("Must hold: ", reference.assertions)];
}

/**
 * Nothing for an episode with neither scores nor a reference.
 * @param {{scores?: Record<string, Score>, task_set?: unknown, reference?: unknown, expected_calls?: import("./findings.js").Expected[]}} episode
 * @param {((step: number) => void) | null} goTo
 */
export function grades({ scores = {}, task_set: tasks, reference, expected_calls: expected }, goTo) {
  const drawn = Object.entries(blind.on ? {} : scores).map(([name, score]) => drawScore(name, score, Boolean(tasks) || !OF_A_SERVER.has(name)));
  if (reference == null) return drawn;
  const text = asText(reference);
  const words = tasks ? expectedWords(reference) : null;
  if (!expected && !words && (typeof reference === "string" || text.length < 200)) return [...drawn, el(".grade", el("b", "Reference"), longText(text))];
  const panel = expected ? expectedCalls(expected, goTo) : el(".grade");
  panel.append(el("div", words), fold("Reference", () => json(reference)));
  return [panel, ...drawn];
}
