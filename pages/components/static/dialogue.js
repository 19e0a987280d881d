// @ts-check
// What only a reviewer sees of a task: its user's scenario, what ended the conversation, and what became of the state.
import { get } from "./api.js";
import { blind } from "./blind.js";
import { button, count, el, fill, fold, json, longText, plural } from "./dom.js";

/** @typedef {{path: string, before?: string, after?: string, expected?: string, wrong: boolean}} Row */
/** @typedef {{rows: Row[], more: number, changed: number, has_expected: boolean}} Table */
/** @typedef {{id: number, scenario?: string, meta: Record<string, unknown>, task_set?: {user?: string, max_turns?: number}, state_table?: Table}} Episode */

/** @type {Record<string, string>} */
const ENDINGS = {
  stop: "The user ended the conversation.",
  transfer: "The user was handed over to someone else.",
  "max-turns": "The conversation reached its turn limit.",
  "repeated-request": "The user began its request again, so the conversation was ended there.",
  truncated: "The conversation was cut off before the user had ended it.",
  server: "The server ended the conversation.",
  "out-of-scope": "The simulated user gave up, since its scenario does not cover this. The episode is void.",
  "user-fault": "The simulated user broke down.",
};

/** @param {Episode} episode */
export function endingInWords({ meta, task_set: tasks }) {
  const cause = String(meta.ended_by);
  return tasks?.user && Object.hasOwn(ENDINGS, cause) ? ENDINGS[cause] : null;
}

/** @param {Episode} episode */
export function scenarioFold({ scenario }) {
  return scenario ? el(".scenario", fold("Scenario, which only the simulated user was told", () => longText(scenario))) : null;
}

/** @param {string | undefined} text */
const cell = (text) => (text == null ? el("span.dim", "absent") : text || el("span.dim", "empty"));

/**
 * @param {Row} row
 * @param {boolean} hasExpected
 */
function drawRow({ path, before, after, expected, wrong }, hasExpected) {
  const sign = !blind.on && (wrong ? el("span.bad", "✕ ") : el("span.good", "✓ "));
  const cells = [el("th", { scope: "row" }, path || "The whole state"), el("td", cell(before)), el("td", cell(after))];
  return el(wrong && !blind.on ? "tr.wrong" : "tr", cells, hasExpected && el("td", sign, cell(expected)));
}

/**
 * A state can take megabytes, so it is fetched only when its fold is opened.
 * @param {number} id
 * @param {string} title
 * @param {"state" | "expected"} part
 */
function fetchedFold(id, title, part) {
  return fold(title, () => {
    const node = el("div", el(".dim", "Loading…"));
    get("state", { id }).then(
      (found) => fill(node, json(found[part])).parentElement?.scrollIntoView({ block: "nearest" }),
      (error) => fill(node, el(".error", error.message)),
    );
    return node;
  });
}

/** @param {Table} table */
const stateTitle = ({ changed }) => (changed ? `State: ${plural(changed, "change")}` : "State: nothing changed");

/**
 * @param {number} id
 * @param {Table} table
 */
function drawState(id, table) {
  const { rows, more, has_expected: hasExpected } = table;
  const titles = ["Field", "Before", "After", hasExpected && "Expected"].map((title) => title && el("th", { scope: "col" }, title));
  return el(
    ".state",
    el("b", stateTitle(table)),
    rows.length > 0 && el("table", { "aria-label": "Changes of the state" }, el("thead", el("tr", titles)), el("tbody", rows.map((row) => drawRow(row, hasExpected)))),
    more > 0 && el(".dim", `And ${count(more)} more.`),
    fetchedFold(id, "The whole state", "state"),
    hasExpected && fetchedFold(id, "The expected state", "expected"),
  );
}

/** @type {(title: string, text: unknown) => unknown} */
const folded = (title, text) => typeof text === "string" && text && fold(title, () => longText(text, ".text.mono"));

/**
 * What an agent's command printed is what was graded, and its model may never have said it.
 * @param {Episode} episode
 */
function printed({ meta, task_set: tasks }) {
  const { answer, exit_code: code, printed: all, stderr } = /** @type {Record<string, unknown>} */ ((tasks && meta.command) || {});
  if (typeof all !== "string" && typeof answer !== "string") return null;
  const exit = typeof code === "number" && code !== 0 && el("span.bad", ` · exit code ${code}`);
  return el(".state", el("b", "The command's answer"), exit, typeof answer === "string" && answer ? longText(answer) : el(".dim", "None"), all !== answer && folded("All that it printed", all), folded("Its stderr", stderr));
}

/**
 * What follows the last message.
 * @param {Episode} episode
 */
export function aftermath(episode) {
  const [ending, table, answer] = [endingInWords(episode), episode.state_table, printed(episode)];
  return ending || table || answer ? el(".aftermath", ending && el(".ending", ending), answer, table && drawState(episode.id, table)) : null;
}

/**
 * The same in two lines, for the side of a long conversation.
 * @param {Episode} episode
 * @param {() => void} show
 */
export function aftermathInBrief(episode, show) {
  const [ending, table] = [endingInWords(episode), episode.state_table];
  const state = table && el(".row", el("b.grow", stateTitle(table)), button("Show", show, "e", { className: "rb-small", "aria-label": "Show the state" }));
  return ending || table ? el(".grade", ending, state) : null;
}
