// @ts-check
// A table whose numbers are links. `linked_table.py` describes its cells.
import { el, fill } from "./dom.js";

/** @typedef {{text: string, href: string, note: string, title: string, share: number | null, tone: string}} Cell */

/** @param {Cell} cell */
function line({ text, href, note, title, share, tone }) {
  const bar = share !== null && el("span.share", el("span", { style: `width: ${100 * share}%` }));
  const main = href ? el("a", { href }, text) : el("bdi", text);
  return el(tone ? `.cell.${tone}` : ".cell", { title }, bar, main, note && el("span.dim", ` ${note}`));
}

/**
 * @param {HTMLElement} root
 * @param {{name: string, head: string[], rows: Cell[][][], wide: number | null}} table `wide` is the column that takes the spare room.
 */
export function mount(root, { name, head, rows, wide }) {
  /** @param {Cell[][]} cells */
  const row = (cells) => el("tr", cells.map((lines, at) => el(at === wide ? "td.wide" : "td", lines.map(line))));
  const heading = el("thead", el("tr", head.map((title) => el("th", { scope: "col", title }, title))));
  // A table may scroll sideways, which a keyboard does by its links or else by the table itself.
  const hasLinks = rows.flat(2).some((cell) => cell.href);
  fill(root, el(head.length > 5 && wide === null ? ".linked.crowded" : ".linked", { tabIndex: hasLinks ? -1 : 0 }, el("table", { "aria-label": name }, heading, el("tbody", rows.map(row)))));
}
