// @ts-check
// The kinds of branch, and the link from one to the episode that it comes from.
import { el } from "./dom.js";

export const NAMES = { subagent: "Sub-agent", handoff: "Handoff", compaction: "Compaction", continuation: "Continuation", side: "Side request", probe: "Branch", repair: "Repair" };

/** @typedef {keyof typeof NAMES} Kind */
/** @typedef {{id: number, parent: number | null, parent_deleted?: boolean, branch?: Kind}} Linked */

/**
 * @param {number} id
 * @param {string} text
 */
const link = (id, text) => el("a", { href: `/review?episode=${id}` }, text);

/** @param {Linked} episode */
export function branchOrigin({ branch, parent, parent_deleted: deleted }) {
  if (!branch) return null;
  if (!parent) return el("span.dim", `${NAMES[branch]} of an episode that is not stored`);
  const text = `${NAMES[branch]} of #${parent}`;
  return deleted ? el("span.dim", `${text}, which was deleted`) : link(parent, text);
}
