// @ts-check
// What a reply was really sent, where that is not simply all that stands above it.
import { clip, count, el, fold, json, plural } from "./dom.js";

/** @typedef {import("./transcript.js").Message} Message */

const LISTED = 30;

/** @param {Message} message */
function inBrief({ role, content, tool_calls: calls = [], resent }) {
  const said = content.trim() || calls.map((call) => `${call.function.name}(…)`).join(", ");
  return el("div", el("span.dim", `${role}${resent ? ", as sent back" : ""}: `), el("bdi", clip(said.slice(0, 300).replace(/\s+/g, " "), 110)));
}

/**
 * @param {Message[]} earlier
 * @param {[number, number][]} runs
 */
function context(earlier, runs) {
  const sent = runs.reduce((sum, [start, stop]) => sum + stop - start, 0);
  return fold(`Was sent ${count(sent)} of the ${plural(earlier.length, "message")} above`, () => {
    const leftOut = earlier.filter((_, at) => !runs.some(([start, stop]) => at >= start && at < stop));
    if (!leftOut.length) return el("div", "They came in another order.");
    return el("div", el("b", "Not sent"), leftOut.slice(-LISTED).map(inBrief), leftOut.length > LISTED && el(".dim", `And ${count(leftOut.length - LISTED)} earlier ones.`));
  });
}

/**
 * @param {Message[]} messages
 * @param {number} index
 */
export function shaping(messages, index) {
  const { context: runs, offered, reply_schema: schema } = messages[index];
  if (!runs && !offered && !schema) return null;
  return el(
    ".shaping",
    runs && context(messages.slice(0, index), runs),
    offered && el("div", offered.length ? `Was offered only ${clip(offered.join(", "), 200)}` : "Was offered no tools"),
    schema && fold("Had to fit a JSON schema", () => json(schema)),
  );
}
