// The page of the queue that holds the current episode.
import { blind, ownLabel } from "./blind.js";
import { button, count, el, fill, plural, signed } from "./dom.js";
import { outbox } from "./outbox.js";

const ROWS = 15;
const ROWS_WITH_PROMPTS = 10;
const SIGNS = { good: "✓", bad: "✕", unsure: "?" };

export const taskName = ({ task }) => (task && /^\d+$/.test(task) ? `task ${task}` : task);

export function labelBadge(item) {
  if (item.replay && !outbox.holds(item.id)) item.ownLabel = ownLabel(item.replay.judgements);
  const own = "ownLabel" in item ? item.ownLabel : item.votes?.find(([reviewer]) => reviewer === blind.reviewer)?.[1];
  const label = blind.on ? own : item.label;
  const unsaved = outbox.trouble && outbox.holds(item.id);
  return (label || unsaved) && el(`span.badge.${label ?? "unsure"}`, label && `${SIGNS[label]} ${label}`, unsaved && " (unsaved)");
}

function outcome(item) {
  if (item.deleted) return el("b.error", "deleted");
  if (item.status === "error" || item.status === "running") return el(item.status === "error" ? "b.error" : "b", item.status);
  if (blind.on) return null;
  if (item.prompt && item.success != null) return el(item.success ? "b.good" : "b.bad", { title: `return ${signed(item.return)}` }, item.success ? "won" : "lost");
  return !(item.prompt && item.return == null) && el("b", signed(item.return));
}

function cells(item) {
  const cutOff = item.status === "truncated" && el("span.badge.dim", "cut off");
  const policy = !blind.on && item.policy;
  const branch = item.branch && el("span.badge", `↳ ${item.branch}${item.parent ? ` of #${item.parent}` : ""}`);
  const parts = item.parts > 0 && el("span.badge", { title: "] and [ go through them" }, `+${plural(item.parts, "part")}`);
  if (!item.prompt) return [el("span.dim", `#${item.id}`), el("span.grow", policy), branch, parts, labelBadge(item), cutOff, outcome(item)];
  return [
    el("span.row", el("span.dim", `#${item.id}`), el("span.grow", taskName(item) || policy), cutOff || el("span.dim", plural(item.steps, "step")), outcome(item)),
    el("span.row.second", branch, parts, el("span.grow.dim", item.prompt), labelBadge(item)),
  ];
}

export function drawList(node, queue, go, restart) {
  const rows = queue.items[0]?.prompt ? ROWS_WITH_PROMPTS : ROWS;
  const from = queue.at - (queue.at % rows);
  const shown = queue.items.slice(from, from + rows);
  const title = (item) => [item.env, !blind.on && item.policy, item.prompt].filter(Boolean).join(" · ");
  const row = (item, offset) =>
    el(item.prompt ? "button.item.tall" : "button.item", { onclick: () => go(from + offset), tabIndex: -1, "aria-current": item === queue.entry, "data-id": item.id, title: title(item) }, cells(item));
  const pager = el(
    ".row.pager",
    from || queue.fromTop ? button("‹", () => go(from - rows), null, { disabled: !from, "aria-label": "Previous page" }) : button("To the top", restart),
    el("span.grow.dim", shown.length ? `${count(from + 1)}–${count(from + shown.length)}` : ""),
    button("›", () => go(from + rows), null, { disabled: from + rows >= queue.items.length, "aria-label": "Next page" }),
  );
  let items = node.querySelector(".rb-items");
  const wasCurrent = items?.querySelector("[aria-current=true]");
  if (items?.childElementCount === shown.length && items.dataset.from === String(from)) {
    // A key changes two rows, and laying out the others again would delay the next episode.
    shown.map(row).forEach((fresh, at) => fresh.isEqualNode(items.children[at]) || items.children[at].replaceWith(fresh));
    node.lastChild.replaceWith(pager);
  } else {
    items = el(".items", { "data-from": from }, shown.map(row));
    fill(node, items, pager);
  }
  if (items.children[queue.at - from] !== wasCurrent) requestAnimationFrame(() => revealCurrent(items));
}

/** Scrolls the list alone. In a narrow window the page scrolls too, and must stay on the episode. */
function revealCurrent(items) {
  const row = items.querySelector("[aria-current=true]")?.getBoundingClientRect();
  const view = items.getBoundingClientRect();
  if (row) items.scrollTop += Math.min(0, row.top - view.top) + Math.max(0, row.bottom - view.bottom);
}
