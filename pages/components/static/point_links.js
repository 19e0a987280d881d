// @ts-check
// The links behind a chart's points, for a keyboard. They are out of sight until they have the focus.
import { el, fill, fold } from "./dom.js";

/**
 * @param {HTMLElement} root
 * @param {{links: [string, string][]}} data
 */
export function mount(root, { links }) {
  const list = () => el(".row.points", links.map(([text, href]) => el("a", { href }, text)));
  fill(root, links.length > 0 && el(".point-links", fold("The chart's points, as links", list)));
}
