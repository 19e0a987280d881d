// @ts-check
// Finds and highlights a search's words in a transcript. As in the filter, case and punctuation do not matter.
import { stringify } from "./exact_json.js";

const MOST_HIGHLIGHTS = 2000;
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}`;
const LETTER = String.raw`(?![${UNSPACED}])[\p{L}\p{N}\p{M}]`;
const WORD = new RegExp(`[${UNSPACED}]|(?:${LETTER})+`, "gu");

/**
 * @param {string[]} phrases A final `*` also finds longer words.
 * @returns {RegExp | null}
 */
export function searchPattern(phrases) {
  const sources = phrases.flatMap((phrase) => {
    const words = phrase.match(WORD);
    const ending = phrase.endsWith("*") ? `(?:${LETTER})*` : `(?!${LETTER})`;
    return words ? [`(?<!${LETTER})${words.join(String.raw`[^\p{L}\p{N}]*`)}${ending}`] : [];
  });
  return sources.length ? new RegExp(sources.join("|"), "giu") : null;
}

/**
 * The indices of the messages that hold a hit.
 * @param {import("./transcript.js").Message[]} messages
 * @param {RegExp | null} pattern
 */
export function messagesWithHits(messages, pattern) {
  if (!pattern) return [];
  return messages.flatMap(({ content, reasoning_content: reasoning, tool_calls: calls = [], resent }, index) => {
    if (resent) return [];
    const called = calls.map((call) => `${call.function.name} ${stringify(call.function.arguments).replaceAll("\\n", " ")}`);
    return [content, reasoning ?? "", ...called].some((text) => text.search(pattern) >= 0) ? [index] : [];
  });
}

/**
 * A phrase may run across elements, as when part of it is bold.
 * @param {Node} root
 * @param {RegExp | null} pattern
 */
export function rangesIn(root, pattern) {
  if (!pattern) return [];
  /** @type {{node: Node, from: number}[]} */
  const pieces = [];
  let text = "";
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    if (node.parentElement?.closest(".rb-role, button, .rb-shortened:has(> [open]) > .rb-peek, .rb-shortened > details > summary")) continue;
    pieces.push({ node, from: text.length });
    text += `${node.nodeValue} `;
  }
  const ranges = [];
  let at = 0;
  /** @param {number} offset */
  function place(offset) {
    while (pieces[at + 1]?.from <= offset) at++;
    return /** @type {const} */ ([pieces[at].node, offset - pieces[at].from]);
  }
  for (const found of text.matchAll(pattern)) {
    const range = new Range();
    range.setStart(...place(found.index));
    range.setEnd(...place(found.index + found[0].length));
    if (ranges.push(range) === MOST_HIGHLIGHTS) break;
  }
  return ranges;
}

/** Keeps the hits inside a node highlighted, as folds open and code gets its colours. */
export class Highlighter {
  /** @type {RegExp | null} */
  pattern = null;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.root = root;
    new MutationObserver(() => this.pattern && this.paint()).observe(root, { childList: true, subtree: true });
  }

  /** @param {RegExp | null} pattern */
  show(pattern) {
    this.pattern = pattern;
    this.paint();
  }

  paint() {
    CSS.highlights?.set("rb-hit", new Highlight(...rangesIn(this.root, this.pattern)));
  }

  /**
   * Opens what hides a message's first hit, and gives that hit.
   * @param {HTMLElement} node
   */
  uncover(node) {
    const visible = () => rangesIn(node, this.pattern).find((range) => range.startContainer.parentElement?.checkVisibility());
    for (const details of node.querySelectorAll("details")) {
      if (visible()) break;
      details.open = true;
      details.dispatchEvent(new Event("toggle"));
    }
    const more = () => /** @type {HTMLElement | null} */ (node.querySelector(":is(.rb-text, .rb-code) > button"));
    while (!visible() && more()) more()?.click();
    return visible();
  }
}
