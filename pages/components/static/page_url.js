// @ts-check
// Writes a page's options into its URL. `inputs.py` reads them back, and says why Streamlit cannot do this.
import { newKey, post } from "./api.js";

const LONGEST_IN_URL = 1500;
const OPTION = /\bst-key-option-[0-9a-f]+-([\w-]+)/;
/** How `visits.py` spells a dot in a widget's key, of which Streamlit would make a dash. */
const DOT_IN_KEY = "--";

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Box */
/** @typedef {{path: string, values: Record<string, string>, defaults: Record<string, string>, filters: string[], visit: string}} Known */

/** @type {Known} What Python has heard of. */
let known = { path: "", values: {}, defaults: {}, filters: [], visit: "" };
/** @type {Map<string, Box>} Python hears of what is typed in these only on Enter or blur. */
const typedIn = new Map();
/** @type {Map<string, {key: string, text: string, open: boolean}>} */
const longTexts = new Map();
/** @type {Promise<unknown>} */
let storing = Promise.resolve();

/**
 * The name of the option that a box holds.
 * @param {Element} box
 */
export const optionOf = (box) => box.closest("[class*=st-key-option-]")?.className.match(OPTION)?.[1].replaceAll(DOT_IN_KEY, ".");

/** @returns {[string, string][]} */
const typed = () => [...typedIn].filter(([, box]) => box.isConnected).map(([name, box]) => [name, box.value]);

/**
 * Whether a box on screen holds something else than `values`, which are by default all that Python has heard of.
 * A form's boxes are left out, as they are sent only with the form.
 */
export function isTypedAhead(values = known.values) {
  const sentAlone = typed().filter(([name]) => !typedIn.get(name)?.closest("[data-testid=stForm]"));
  return sentAlone.some(([name, text]) => text !== (values[name] ?? known.defaults[name] ?? ""));
}

/**
 * The key under which the server keeps a long text. One key serves until its box is left.
 * @param {string} name
 * @param {string} text
 */
function keyOf(name, text) {
  const last = longTexts.get(name);
  if (last?.text === text) return last.key;
  const entry = { key: last?.open ? last.key : newKey(), text, open: true };
  longTexts.set(name, entry);
  const isLatest = () => longTexts.get(name) === entry || longTexts.get(name)?.key !== entry.key;
  storing = storing.then(() => isLatest() && post("link-text", { key: entry.key, text })).catch(() => {});
  return entry.key;
}

/** @param {[string, string][]} ahead What is typed, and goes before what Python has heard of. */
function write(ahead = typed()) {
  if (location.pathname !== known.path) return;
  const query = new URLSearchParams();
  for (const [name, text] of Object.entries({ ...known.values, ...Object.fromEntries(ahead) })) {
    if (text === known.defaults[name]) continue;
    if (`${new URLSearchParams({ text })}`.length <= LONGEST_IN_URL) query.set(name, text);
    else query.set(`${name}.key`, keyOf(name, text));
  }
  history.replaceState(history.state, "", query.size ? `?${query}` : known.path);
}

/** @param {Known} latest */
export function showOptions(latest) {
  const hasNewFilter = latest.visit === known.visit && latest.filters.some((name) => latest.values[name] !== known.values[name]);
  if (hasNewFilter && location.pathname === known.path) {
    // Typing has changed the URL already, and Back is to find the one from before.
    write([]);
    history.pushState(history.state, "", location.href);
  }
  known = latest;
  write();
}

/** @param {EventTarget | null} target */
function noteTyping(target) {
  const box = /** @type {Box | null} */ (target);
  const name = box && optionOf(box);
  if (!name || !box.matches("textarea, input[type=text]:not([role=combobox])")) return;
  typedIn.set(name, box);
  write();
}

export function watchTyping() {
  // The boxes are drawn before this script arrives, so one may have been typed in already.
  noteTyping(document.activeElement);
  addEventListener("input", ({ target }) => noteTyping(target));
  // A box that the page has replaced, as when its text is saved or discarded, no longer speaks for its option.
  new MutationObserver(() => {
    const gone = [...typedIn].filter(([, box]) => !box.isConnected);
    for (const [name] of gone) typedIn.delete(name);
    if (gone.length) write();
  }).observe(document.body, { childList: true, subtree: true });
  addEventListener("focusout", () => longTexts.forEach((entry) => (entry.open = false)));
  // Streamlit keeps its widgets when Back stays on one page, and they would then contradict the URL.
  addEventListener("popstate", () => location.pathname === known.path && location.reload());
}
