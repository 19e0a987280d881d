// @ts-check
// The kinds of branch, and the link from one to the episode that it comes from.
import { el } from "./dom.js";

export const NAMES = { subagent: "Sub-agent", handoff: "Handoff", compaction: "Compaction", continuation: "Continuation", side: "Side request", probe: "Branch", repair: "Repair" };

/** @typedef {keyof typeof NAMES} Kind */
/** @typedef {{id: number, parent: number | null, parent_deleted?: boolean, branch?: Kind, takeover?: boolean}} Linked */

/**
 * @param {number} id
 * @param {string} text
 */
const link = (id, text) => el("a", { href: `/review?episode=${id}` }, text);

/** @param {Linked} episode */
export function branchOrigin({ branch, parent, parent_deleted: deleted, takeover }) {
  if (!branch) return null;
  const name = takeover && branch === "repair" ? "Takeover" : NAMES[branch];
  if (!parent) return el("span.dim", `${name} of an episode that is not stored`);
  const text = `${name} of #${parent}`;
  return deleted ? el("span.dim", `${text}, which was deleted`) : link(parent, text);
}
