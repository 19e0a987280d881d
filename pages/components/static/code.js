// Python source with line numbers and highlighting. Every token is a text node.
import { button, count, el, fill } from "./dom.js";

const LINES_AT_ONCE = 1000;
const HIGHLIGHTED_CHARACTERS = 100_000;
const words = (text) => new Set(text.split(" "));
const KEYWORDS = words(
  "False None True and as assert async await break class continue def del elif else except finally for from global if " +
    "import in is lambda nonlocal not or pass raise return try while with yield",
);
const BUILTINS = words(
  "abs all any bool bytes dict divmod enumerate filter float input int isinstance iter len list map max min next open " +
    "pow print range reversed round set sorted str sum super tuple type zip",
);
// A string may be left open, so that no branch can fail late and make the search quadratic.
const quoted = (q) => String.raw`${q}{3}(?:\\[^]?|[^\\])*?(?:${q}{3}|$)|${q}(?:\\[^]?|[^\\${q}\n])*${q}?`;
const TOKEN = new RegExp(
  [
    String.raw`(?<comment>#[^\n]*)`,
    `(?<string>[rbfuRBFU]{0,2}(?:${quoted('"')}|${quoted("'")}))`,
    String.raw`(?<number>\d[\w.]*)`,
    String.raw`(?<name>[\p{L}_][\p{L}\p{N}_]*)`,
  ].join("|"),
  "gu",
);

function kindOf({ comment, string, number, name }, previous) {
  if (!name) return (comment && "comment") || (string && "string") || (number && "number");
  if (KEYWORDS.has(name)) return "keyword";
  return previous === "def" || previous === "class" || BUILTINS.has(name) ? "callable" : null;
}

/** Each line as a list of [text, kind]. A string may run over several lines. */
function tokenLines(source) {
  const lines = [[]];
  const add = (text, kind) =>
    text.split("\n").forEach((part, at) => {
      if (at) lines.push([]);
      if (part) lines.at(-1).push([part, kind]);
    });
  let from = 0;
  let previous = "";
  for (const match of source.slice(0, HIGHLIGHTED_CHARACTERS).matchAll(TOKEN)) {
    const kind = kindOf(match.groups, previous);
    previous = match[0];
    if (!kind) continue;
    add(source.slice(from, match.index));
    add(match[0], kind);
    from = match.index + match[0].length;
  }
  add(source.slice(from));
  return lines;
}

function drawLine(tokens, number, mark) {
  const { kind, node } = typeof mark === "string" ? { kind: mark } : mark instanceof Node ? { node: mark } : (mark ?? {});
  const text = el("span.code-text");
  for (const [part, token] of tokens) text.append(token ? el(`span.py-${token}`, part) : part);
  return el(kind ? `.code-line.code-marked.${kind}` : ".code-line", { "data-line": number }, text, node && el(".code-note", node));
}

/**
 * `marks` maps a line number, from 1, to a class name (as `el` takes it, without `rb-`), to a node that is
 * shown under the line, or to both as `{kind, node}`. The classes `good`, `bad` and `unsure` tint the line.
 */
export function codeBlock(source, { marks = {} } = {}) {
  const lines = tokenLines(source.replace(/\r\n?/g, "\n").replace(/\n$/, ""));
  const block = el(".code", { style: `--digits: ${String(lines.length).length}ch` });
  const more = button("", () => extend());
  let shown = 0;
  function extend() {
    more.remove();
    for (const tokens of lines.slice(shown, shown + LINES_AT_ONCE)) block.append(drawLine(tokens, ++shown, marks[shown]));
    if (shown < lines.length) block.append(fill(more, `Show more (${count(lines.length - shown)} lines left)`));
  }
  extend();
  return block;
}
