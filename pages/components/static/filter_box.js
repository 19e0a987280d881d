// @ts-check
// A filter's box: it completes keys and values as one types, and shows the terms as chips once one has stopped.
import { newKey, post } from "./api.js";
import { button, el, fill } from "./dom.js";

/** @typedef {{text: string, about: string}} Suggestion */
/** @typedef {{clauses: string[], word: string, suggestions: Suggestion[]}} Reading */

export class FilterBox {
  /** @type {Reading} */
  #reading = { clauses: [], word: "", suggestions: [] };
  /** The text that `#reading` is of. */
  #read = "";
  #chosen = -1;
  #isEditing = false;
  #isOpen = false;

  /**
   * @param {HTMLElement} host It holds the text box, which Streamlit may replace.
   * @param {() => void} apply Puts the box's text into effect.
   * @param {AbortSignal} signal
   */
  constructor(host, apply, signal) {
    this.host = host;
    this.apply = apply;
    this.chips = el(".chips", { role: "group", "aria-label": "Terms" });
    this.list = el(".suggestions", { role: "listbox", id: `suggestions-${newKey()}`, "aria-label": "Suggestions", hidden: true });
    // The box keeps the focus, or the list would close before its click.
    this.list.addEventListener("mousedown", (/** @type {Event} */ event) => event.preventDefault());
    this.node = el(".filter-aids", this.chips, this.list);
    /** @type {(kind: string, listener: (event: any) => void) => void} */
    const on = (kind, listener) => host.addEventListener(kind, (event) => event.target === this.input && listener(event), { signal, capture: true });
    on("input", () => this.#edit(true));
    on("focusin", () => this.#edit(false));
    on("click", () => this.#edit(this.input?.value === ""));
    on("focusout", () => this.#rest());
    on("keydown", (event) => this.#onKey(event));
  }

  get input() {
    return this.host.querySelector("input");
  }

  /** Call this when the page has put another text in the box. */
  async refresh() {
    const { input } = this;
    if (!input) return;
    for (const [name, value] of Object.entries({ "aria-autocomplete": "list", "aria-controls": this.list.id, autocomplete: "off" })) input.setAttribute(name, value);
    const text = input.value;
    const before = text.slice(0, input.selectionStart ?? text.length);
    this.#draw();
    if (!text && !this.#isOpen) return;
    const reading = await post("filter", { text, before: this.#isOpen ? before : null }).catch(() => null);
    if (!reading || this.input?.value !== text) return;
    [this.#reading, this.#read, this.#chosen] = [reading, text, -1];
    this.#draw();
  }

  /** @param {boolean} suggests */
  #edit(suggests) {
    const isAfterTerm = /\s$/.test(this.input?.value.slice(0, this.input.selectionStart ?? 0) ?? "");
    [this.#isEditing, this.#isOpen, this.#chosen] = [true, suggests && !isAfterTerm, -1];
    this.refresh();
  }

  #rest() {
    this.#isEditing = this.#isOpen = false;
    this.#draw();
  }

  /** There is nothing to suggest for a word that is whole. */
  get #suggestions() {
    const { word, suggestions } = this.#reading;
    const isCurrent = this.#isOpen && this.#read === this.input?.value;
    return isCurrent && !suggestions.some(({ text }) => text === word) ? suggestions : [];
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const suggestions = this.#suggestions;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && !suggestions.length) {
      this.#isEditing = this.#isOpen = true;
      this.refresh();
    } else if (step) {
      this.#chosen = (Math.max(this.#chosen, Math.min(0, -step)) + step + suggestions.length) % suggestions.length;
      this.#draw();
    } else if (suggestions[this.#chosen] && (event.key === "Enter" || event.key === "Tab")) {
      this.#accept(suggestions[this.#chosen], event.key === "Enter");
    } else {
      if (event.key === "Enter") this.#rest();
      else if (event.key === "Escape" || !this.#isEditing || /^(Arrow|Home|End)/.test(event.key)) this.#edit(false);
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  /**
   * A key leads on to its values, and a value ends its term.
   * @param {Suggestion} suggestion
   * @param {boolean} mayApply
   */
  #accept({ text }, mayApply) {
    const { input } = this;
    if (!input) return;
    const caret = input.selectionStart ?? 0;
    const isKey = /[:.]$/.test(text);
    const rest = isKey ? "" : (input.value.slice(caret).match(/^[^\s,]*/)?.[0] ?? "");
    this.#write(caret - this.#reading.word.length, caret + rest.length, text);
    if (!isKey && mayApply) this.apply();
  }

  /**
   * As an edit, so that Streamlit hears of it and Ctrl+Z takes it back.
   * @param {number} from
   * @param {number} to
   * @param {string} text
   */
  #write(from, to, text) {
    this.input?.focus();
    this.input?.setSelectionRange(from, to);
    document.execCommand(text ? "insertText" : "delete", false, text);
  }

  /** @param {number} at */
  #remove(at) {
    this.#write(0, this.input?.value.length ?? 0, this.#reading.clauses.toSpliced(at, 1).join(" "));
    this.apply();
  }

  #draw() {
    const { input } = this;
    const suggestions = this.#suggestions;
    /** @type {(suggestion: Suggestion, at: number) => HTMLElement} */
    const option = (suggestion, at) =>
      el(".suggestion", { role: "option", id: `${this.list.id}-${at}`, "aria-selected": at === this.#chosen, onclick: () => this.#accept(suggestion, true) }, el("bdi", suggestion.text), el("span.dim", suggestion.about));
    fill(this.list, suggestions.map(option)).hidden = !suggestions.length;
    const chosen = this.list.children[this.#chosen];
    if (chosen) input?.setAttribute("aria-activedescendant", chosen.id);
    else input?.removeAttribute("aria-activedescendant");
    chosen?.scrollIntoView({ block: "nearest" });
    this.#drawChips(input?.value && this.#read === input.value ? this.#reading.clauses : []);
  }

  /** @param {string[]} clauses */
  #drawChips(clauses) {
    this.chips.classList.toggle("rb-aside-while-typing", this.#isEditing);
    this.chips.hidden = !clauses.length;
    // Drawing the same ones anew would take the focus from the button that Tab is moving to.
    if (this.chips.dataset.of === clauses.join(" ")) return;
    this.chips.dataset.of = clauses.join(" ");
    /** @type {(clause: string, at: number) => HTMLElement} */
    const chip = (clause, at) => el("span.term", el("bdi", clause), button("✕", () => this.#remove(at), null, { "aria-label": `Remove ${clause}` }));
    fill(this.chips, clauses.map(chip));
  }
}

/**
 * For one of Streamlit's text boxes, which takes its text when it is left.
 * @param {HTMLElement} root
 * @param {unknown} _
 * @param {AbortSignal} signal
 */
export function mount(root, _, signal) {
  const host = /** @type {HTMLElement | null} */ (root.closest("[class*=st-key-filter-box-]"));
  if (!host) return;
  const box = new FilterBox(host, () => setTimeout(() => box.input?.blur()), signal);
  fill(root, box.node);
  // The page may draw the box after this, or replace it with one that holds another text.
  let known = box.input;
  const watcher = new MutationObserver(() => {
    if (box.input === known) return;
    known = box.input;
    box.refresh();
  });
  watcher.observe(host, { childList: true, subtree: true });
  signal.addEventListener("abort", () => watcher.disconnect());
  box.refresh();
}
