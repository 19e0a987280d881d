// @ts-check
// An agent's conversation, made for reading: Markdown is drawn, each call sits with its result, and bulk is folded.
import { BOARD, chat, cost, pictures, simulated } from "./chat.js";
import { clip, el, fold, longText } from "./dom.js";
import { markdown } from "./markdown.js";
import { shaping } from "./shaping.js";
import { drawCall, output, shortened } from "./tool_call.js";
import { unreadParts } from "./unread.js";

const FOLDED_SYSTEM_PROMPT = 300;
const PROGRAM_OUTPUT = /^([ \t]{2,}\S|\d+:)/m;

/** @typedef {{id: string, function: {name: string, arguments: unknown}}} Call */
/**
 * @typedef {object} Message
 * @property {string} role
 * @property {string} content
 * @property {import("./markdown.js").MarkdownNode[] | null} [markdown]
 * @property {string} [name]
 * @property {string} [reasoning_content]
 * @property {Call[]} [tool_calls]
 * @property {string} [tool_call_id]
 * @property {boolean} [failed]
 * @property {boolean} [masked]
 * @property {boolean} [resent]
 * @property {boolean} [handed] It is of the history with which a part opens.
 * @property {[number, number][]} [context]
 * @property {string[]} [offered]
 * @property {unknown} [reply_schema]
 * @property {{url: string, at?: number}[]} [images]
 * @property {Record<string, unknown>} [meta]
 */

/**
 * For each call, the index of its result. Some logs reuse ids, so only those before the next turn are looked at.
 * @param {Message[]} messages
 */
function resultsOfCalls(messages) {
  /** @type {Map<Call, number>} */
  const results = new Map();
  /** @type {Call[]} */
  let waiting = [];
  for (const [index, message] of messages.entries()) {
    if (message.resent) continue;
    if (message.role !== "tool") waiting = [...(message.tool_calls ?? [])];
    const at = message.role === "tool" ? waiting.findIndex((call) => call.id === (message.tool_call_id ?? "")) : -1;
    if (at >= 0) results.set(waiting.splice(at, 1)[0], index);
  }
  return results;
}

/**
 * @param {Message} message
 * @param {boolean} isTask Whether it comes before the first answer.
 */
function body({ role, content, markdown: tree, masked }, isTask) {
  if (role === "tool") return output(content);
  const isBoard = BOARD.test(content.slice(0, 2000));
  const font = isBoard || (role === "user" && !isTask && !tree && PROGRAM_OUTPUT.test(content)) ? ".text.mono" : ".text";
  const whole = () => (tree && !isBoard ? markdown(tree) : longText(content, font));
  if (role === "system") return content.length > FOLDED_SYSTEM_PROMPT ? fold(clip(content.slice(0, 300).trim().replace(/\s+/g, " "), 90), whole) : whole();
  if (role === "assistant" && !masked) return whole();
  return isTask ? shortened(content, whole, font, 20, 1500) : shortened(content, whole, font, 8, 600);
}

/**
 * @param {Message} message
 * @param {number} index
 */
function drawResent(message, index) {
  const { role, content, images, tool_calls: calls } = message;
  const what = { assistant: "a reply", tool: "a result", system: "the system prompt" }[role] ?? "a message";
  const whole = () => el("div", pictures(images), longText(content), calls?.map((call) => el(".call", drawCall(call))), unreadParts(message));
  return el(".message.masked.resent", { "data-message": index }, fold(`The client sent ${what} back as: ${clip(content.slice(0, 300).trim().replace(/\s+/g, " "), 60) || "…"}`, whole));
}

/**
 * @param {Message[]} messages
 * @param {{focus: number, extras: (index: number) => Node | false | null, after?: (index: number) => Node[], marksTrained?: boolean}} options
 */
export function transcript(messages, { focus, extras, after, marksTrained }) {
  const results = resultsOfCalls(messages);
  const besideCalls = new Set(results.values());
  const firstAnswer = messages.findIndex((message) => message.role === "assistant" && !message.masked);

  /** @param {number} index */
  function result(index) {
    const message = messages[index];
    const heading = el(".role", message.failed ? el("span.bad", "✕ failed") : "result");
    const said = message.content ? output(message.content) : !message.images && el(".dim", "Empty");
    return el(message.failed ? ".output.failed" : ".output", { "data-message": index }, heading, pictures(message.images), said, unreadParts(message));
  }

  /** @param {Call} call */
  function withResult(call) {
    const index = results.get(call);
    return el(".call", drawCall(call), index !== undefined && result(index));
  }

  /**
   * @param {Message} message
   * @param {Node | false | null} extra
   * @param {number} index
   */
  function draw(message, extra, index) {
    if (besideCalls.has(index)) return [];
    if (message.resent) return drawResent(message, index);
    const { role, name, masked, handed, failed, images, content, reasoning_content: reasoning } = message;
    const text = content && body(message, firstAnswer < 0 || index < firstAnswer);
    const isTrained = marksTrained && role === "assistant" && !masked && !handed;
    const textFirst = images?.every((image) => (image.at ?? 0) > 0);
    return el(
      `.message.${role === "assistant" ? "assistant" : "asker"}${masked ? ".masked" : ""}${handed ? ".handed" : ""}${failed ? ".failed" : ""}${isTrained ? ".is-trained" : ""}`,
      { "data-message": index },
      el(".role", role, simulated(message.meta), name && ` · ${name}`, failed && el("span.bad", " · ✕ failed"), handed && " · earlier context", masked && " · not trained on", isTrained && el("span.good", " · ✓ trained on"), cost(message.meta), extra),
      shaping(messages, index),
      reasoning && fold("Reasoning", () => longText(reasoning)),
      textFirst ? [text, pictures(images)] : [pictures(images), text],
      message.tool_calls?.map(withResult),
      unreadParts(message),
    );
  }

  const lastHanded = messages.findLastIndex((message) => message.handed);
  /** @param {number} index */
  const withDivider = (index) => [...(after?.(index) ?? []), ...(index === lastHanded ? [el(".divider", "This part's own turns begin here")] : [])];
  const node = chat(messages, /** @type {any} */ ({ focus, extras, after: withDivider, drawMessage: draw }));
  node.classList.add("rb-transcript");
  return node;
}

/**
 * Whether an episode is a conversation first, and no game.
 * @param {{task_set?: unknown, final_observation: unknown, steps: {observation: unknown, action: Record<string, unknown>}[], messages: unknown[]}} episode
 */
export function isConversation({ task_set: tasks, steps, messages, final_observation: final }) {
  if (tasks) return true;
  // What a model said is all there is to see when it never managed a move.
  if (!steps.length) return !final || messages.length > 1;
  return !steps[0].observation || "tool_name" in steps[0].action;
}
