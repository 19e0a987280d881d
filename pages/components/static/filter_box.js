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
  /** The text that was in the box when it was last looked at. */
  seen = "";
  /** Replies may come in any order, and only the one to the latest request counts. */
  #requests = 0;
  #chosen = -1;
  #isEditing = false;
  #isOpen = false;
  /** Whether the suggestions are for a further term, though no space has been typed before it yet. */
  #addsTerm = false;

  /**
   * @param {HTMLElement} host It holds the text box, which Streamlit may replace.
   * @param {(staysInBox: boolean) => void} apply Puts the box's text into effect.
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
    on("click", () => this.#offer());
    on("focusout", () => this.#rest());
    on("keydown", (event) => this.#onKey(event));
    addEventListener("resize", () => this.#fitChips(), { signal });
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
    this.seen = text;
    const before = text.slice(0, input.selectionStart ?? text.length) + (this.#addsTerm ? " " : "");
    const request = ++this.#requests;
    this.#draw();
    if (!text && !this.#isOpen) return;
    const reading = await post("filter", { text, before: this.#isOpen ? before : null }).catch(() => null);
    if (!reading || request !== this.#requests || this.input?.value !== text) return;
    [this.#reading, this.#read, this.#chosen] = [reading, text, -1];
    this.#draw();
  }

  /** @param {boolean} suggests */
  #edit(suggests, addsTerm = false) {
    [this.#isEditing, this.#isOpen, this.#addsTerm, this.#chosen] = [true, suggests, addsTerm, -1];
    this.#reading = { ...this.#reading, suggestions: [] };
    this.refresh();
  }

  /** After a click or an arrow: at the end of a term it offers another term, and elsewhere what fits there. */
  #offer() {
    const { value = "", selectionStart: caret } = this.input ?? {};
    this.#edit(true, caret === value.length && /[^\s:,]$/.test(value) && /:\S+$/.test(value));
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
      this.#offer();
    } else if (step) {
      this.#chosen = (Math.max(this.#chosen, Math.min(0, -step)) + step + suggestions.length) % suggestions.length;
      this.#draw();
    } else if (suggestions[this.#chosen] && (event.key === "Enter" || event.key === "Tab")) {
      this.#accept(suggestions[this.#chosen]);
    } else {
      if (event.key === "Enter") this.#rest();
      else if (event.key === "Escape" || !this.#isEditing || /^(Arrow|Home|End)/.test(event.key)) this.#edit(false);
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  /**
   * A key leads on to its values, and a value takes effect. The box keeps the focus, since a letter that is typed
   * outside it may be a command.
   * @param {Suggestion} suggestion
   */
  #accept({ text }) {
    const { input } = this;
    if (!input) return;
    const caret = input.selectionStart ?? 0;
    const isKey = /[:.]$/.test(text);
    const rest = isKey ? "" : (input.value.slice(caret).match(/^[^\s,]*/)?.[0] ?? "");
    this.#write(caret - this.#reading.word.length, caret + rest.length, this.#addsTerm ? ` ${text}` : text);
    if (!isKey) this.apply(true);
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
    this.apply(false);
  }

  #draw() {
    const { input } = this;
    const suggestions = this.#suggestions;
    /** @type {(suggestion: Suggestion, at: number) => HTMLElement} */
    const option = (suggestion, at) =>
      el(".suggestion", { role: "option", id: `${this.list.id}-${at}`, "aria-selected": at === this.#chosen, onclick: () => this.#accept(suggestion) }, el("bdi", suggestion.text), el("span.dim", suggestion.about));
    fill(this.list, suggestions.map(option)).hidden = !suggestions.length;
    const chosen = this.list.children[this.#chosen];
    if (chosen) input?.setAttribute("aria-activedescendant", chosen.id);
    else input?.removeAttribute("aria-activedescendant");
    chosen?.scrollIntoView({ block: "nearest" });
    const clauses = input?.value && this.#read === input.value ? this.#reading.clauses : [];
    // Chips that stand below the box stay while a term is half typed, so that the page does not jump.
    if (clauses.length || !this.#isEditing || !input?.value) this.#drawChips(clauses);
    this.chips.classList.toggle("rb-aside-while-typing", this.#isEditing);
  }

  /** @param {string[]} clauses */
  #drawChips(clauses) {
    this.chips.hidden = !clauses.length;
    // Drawing the same ones anew would take the focus from the button that Tab is moving to.
    if (this.chips.dataset.of === clauses.join(" ")) return;
    this.chips.dataset.of = clauses.join(" ");
    /** @type {(clause: string, at: number) => HTMLElement} */
    const chip = (clause, at) => el("span.term", el("bdi", clause), button("✕", () => this.#remove(at), null, { "aria-label": `Remove ${clause}` }));
    fill(this.chips, clauses.map(chip));
    this.#fitChips();
  }

  /** Chips that do not fit in the box go below it. */
  #fitChips() {
    this.node.classList.remove("rb-below");
    this.node.classList.toggle("rb-below", this.chips.scrollWidth > this.chips.clientWidth);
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
  const box = new FilterBox(host, (staysInBox) => setTimeout(() => leave(staysInBox)), signal);
  /** @param {boolean} comesBack */
  function leave(comesBack) {
    box.input?.blur();
    if (comesBack) box.input?.focus();
  }
  fill(root, box.node);
  // The page may draw the box after this, fill in its text later still, or replace it.
  let known = box.input;
  const watcher = new MutationObserver(() => {
    if (box.input === known && box.seen === (known?.value ?? "")) return;
    known = box.input;
    box.refresh();
  });
  watcher.observe(host, { childList: true, subtree: true, attributeFilter: ["value"] });
  signal.addEventListener("abort", () => watcher.disconnect());
  box.refresh();
}
