// @ts-check
// The tree of the try on screen: a line for its root, each of its parts and each side request.
import { blind } from "./blind.js";
import { NAMES } from "./branches.js";
import { count, el, fill, plural } from "./dom.js";

const DEEPEST = 4;

/** @typedef {{id: number, root: number | null, branch: keyof typeof NAMES | null, depth: number, policy: string, steps: number, tokens: number, status: string, findings: string[], prompt: string | null}} Line */

/** @param {Line} line */
const kindOf = ({ branch }) => (branch && branch !== "probe" && branch !== "repair" ? NAMES[branch] : "Root");

/** @param {Line} line */
function trouble({ status, findings }) {
  if (status === "error") return el("b.error", "error");
  if (status !== "finished") return el("b", status === "running" ? "running" : "cut off");
  return findings.includes("failed-call") && el("b.bad", { title: "A call failed" }, "✕");
}

export class Tree {
  /** @type {Line[] | undefined} */
  #drawn = undefined;
  #wasBlind = false;
  /** @type {Element | null} */
  #current = null;

  /** @param {any} review */
  constructor(review) {
    this.review = review;
    this.head = el(".row.head");
    this.lines = el(".parts");
    this.node = el("nav.tree", { hidden: true, "aria-label": "Parts of this try" }, this.head, this.lines);
  }

  get bindings() {
    return [
      { keys: ["]", "."], does: "Next part of this try", repeats: true, action: () => this.#step(1) },
      { keys: ["[", ","], does: "Previous part of this try", repeats: true, action: () => this.#step(-1) },
    ];
  }

  /** @param {number} by */
  #step(by) {
    const { queue } = this.review;
    if (!queue?.current) return;
    /** @type {Line[] | undefined} */
    const tree = queue.tree;
    const next = tree?.[tree.findIndex(({ id }) => id === queue.current.id) + by];
    if (next) this.review.openPart(next);
    else if (tree) this.review.say(by > 0 ? "This is the try's last part. Press j for the next try." : "This is the try's root.");
    else if (queue.current.replay) this.review.say("This try has no other part.");
  }

  /**
   * A judge numbers the steps of a try's line as those of one conversation.
   * @param {number} step
   * @param {string} [quote]
   */
  goToStep(step, quote) {
    const { queue, replay } = this.review;
    /** @type {Line[]} */
    const line = queue.tree?.filter((/** @type {Line} */ { depth }) => depth === 0) ?? [];
    let left = step;
    while (line.length > 1 && left >= line[0].steps) left -= line.shift()?.steps ?? 0;
    if (line.length && line[0].id !== queue.current.id) this.review.openPart(line[0], left);
    else replay.goTo(left, quote);
  }

  /** @param {Line} line */
  #drawLine(line) {
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.review.openPart(line);
    };
    const isSide = line.branch === "side";
    const title = [!blind.on && line.policy, plural(line.steps, "step"), isSide && "It shares nothing with its try", line.prompt].filter(Boolean).join(" · ");
    const name = el("span.kind", line.depth > 0 && "↳ ", `${kindOf(line)} #${line.id}`);
    const node = el(isSide ? "a.part.aside" : "a.part", { href: `/review?episode=${line.id}`, onclick, title, tabIndex: -1, "data-id": line.id }, name, el("span.grow.dim", !blind.on && line.policy), trouble(line), el("span.dim", count(line.steps)));
    node.style.paddingLeft = `${8 + 10 * Math.max(0, Math.min(line.depth, DEEPEST) - 1)}px`;
    return node;
  }

  draw() {
    /** @type {{tree: Line[] | undefined, current: {id: number}}} */
    const { tree, current } = this.review.queue;
    this.node.hidden = !tree;
    if (!tree) return;
    if (tree !== this.#drawn || blind.on !== this.#wasBlind) fill(this.lines, tree.map((line) => this.#drawLine(line)));
    [this.#drawn, this.#wasBlind] = [tree, blind.on];
    const working = tree.filter(({ branch }) => branch !== "side");
    const [steps, tokens] = [working.reduce((sum, line) => sum + line.steps, 0), working.reduce((sum, line) => sum + line.tokens, 0)];
    const at = tree.findIndex(({ id }) => id === current.id);
    const whole = { title: `The whole try has ${plural(steps, "step")} and about ${count(tokens)} tokens` };
    fill(this.head, el("span.grow", whole, el("b", `Part ${count(at + 1)} of ${count(tree.length)}`), el("kbd", "["), el("kbd", "]")), el("span.dim", whole, plural(steps, "step")));
    const open = this.lines.children[at];
    if (open === this.#current) return;
    this.#current?.removeAttribute("aria-current");
    this.#current = open;
    open?.setAttribute("aria-current", "true");
    if (open) this.lines.scrollTop = open.offsetTop - (this.lines.clientHeight - open.clientHeight) / 2;
  }
}
