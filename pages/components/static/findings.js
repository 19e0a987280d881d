// @ts-check
// What went wrong in an episode: its findings, and the calls that its task expected.
import { blind } from "./blind.js";
import { asText, button, clip, el, fold } from "./dom.js";

/** @typedef {{kind: string, step: number, detail: string}} Finding */
/** @typedef {{tool: string, arguments: Record<string, unknown>, step: number | null, matched: boolean, needed: boolean, given: Record<string, unknown>}} Expected */

/** @type {Record<string, string>} */
const NAMES = {
  "failed-call": "✕ failed",
  loop: "↻ loop",
  "cut-off": "✂ cut off",
  "no-answer": "∅ no answer",
  "skipped-action": "∅ skipped",
  "missed-action": "≠ missed",
};

/**
 * To miss an expected call is mostly to lose, so a blind reviewer is not told.
 * @param {{findings?: Finding[]} | null} episode
 */
export const findingsOf = (episode) => (episode?.findings ?? []).filter(({ kind }) => !blind.on || !kind.endsWith("-action"));

/**
 * A skipped action is a missed one too, which is said once.
 * @param {{findings?: Finding[]}} episode
 * @param {number[]} steps
 */
export function findingsAt(episode, steps) {
  const here = findingsOf(episode).filter(({ step }) => steps.includes(step));
  const skipped = new Set(here.filter(({ kind }) => kind === "skipped-action").map(({ detail }) => detail));
  return here.filter(({ kind, detail }) => kind !== "missed-action" || !skipped.has(detail));
}

/** @param {Finding} finding */
export const describeFinding = ({ kind, detail }) => (kind.endsWith("-action") ? `${NAMES[kind]} ${clip(detail, 60)}` : NAMES[kind]);

/** @param {Finding[]} findings */
export const findingBadges = (findings) => findings.map((finding) => [el("span.badge.bad", describeFinding(finding)), " "]);

/**
 * One sign for each kind, for the outline.
 * @param {Finding[]} findings
 */
export function findingSigns(findings) {
  const signs = new Set(findings.map(({ kind }) => NAMES[kind][0]));
  return signs.size > 0 && el("span.badge.bad", { title: findings.map(describeFinding).join(", ") }, [...signs].join(""));
}

/**
 * @param {Expected} expected
 * @param {boolean} isOneOfSeveral Whether other calls of its tool are expected, from which its first argument tells it apart.
 * @param {((step: number) => void) | null} goTo
 */
function drawExpected({ tool, arguments: wanted, step, matched, needed, given }, isOneOfSeveral, goTo) {
  const name = [el("bdi", tool), isOneOfSeveral && el("bdi.dim", ` ${clip(asText(Object.values(wanted)[0] ?? ""), 24)}`)];
  const wrong = Object.keys(given);
  const standing = matched ? "made" : step === null ? "never made" : wrong.length ? `other ${wrong.join(", ")}` : "failed";
  const [tone, sign] = matched ? ["good", "✓ "] : needed ? ["bad", "✕ "] : ["dim", "– "];
  /** @param {[string, unknown]} entry */
  const argument = ([key, value]) => el("div", el("span.dim", `${key}: `), asText(value), !blind.on && key in given && el(`.${tone}`, `but given ${asText(given[key])}`));
  const title = blind.on ? el("span", name) : el("span", el(`span.${tone}`, sign), name, !matched && el(`span.${tone}`, ` ${clip(standing, 60)}`));
  const place = goTo && !blind.on && step !== null && button(`step ${step + 1}`, () => goTo(step), null, { className: "rb-small" });
  return el(".expected", fold(title, () => el(".text.mono", Object.entries(wanted).map(argument))), place);
}

/**
 * @param {Expected[]} expected
 * @param {((step: number) => void) | null} goTo
 */
export function expectedCalls(expected, goTo) {
  /** @param {Expected} one */
  const draw = (one) => drawExpected(one, expected.filter(({ tool }) => tool === one.tool).length > 1, goTo);
  if (blind.on) return el(".grade", el("b", "Expected calls"), expected.map(draw));
  const made = expected.filter(({ matched }) => matched).length;
  const missedFirst = expected.toSorted((one, other) => Number(one.matched) - Number(other.matched));
  const tookAnotherWay = made < expected.length && !expected[0].needed;
  const remark = tookAnotherWay && el(".dim", "They are one example solution, and the benchmark accepted this one.");
  return el(".grade", el("b", `Expected calls: ${made} of ${expected.length} made`), remark, missedFirst.map(draw));
}
