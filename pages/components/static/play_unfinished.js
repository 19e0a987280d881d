// @ts-check
// The games that this reviewer left before their end, each with a way to go on or to let it go.
import { get, post } from "./api.js";
import { confirmLoss } from "./confirm.js";
import { button, el, fill, plural } from "./dom.js";

/**
 * @param {HTMLElement} node
 * @param {{env: string, parent?: number, reviewer: string}} whose
 * @param {(checkpoint: number) => void} resume
 */
export async function drawUnfinished(node, whose, resume) {
  /** @type {{id: number, steps: number}[]} */
  const games = await get("play/unfinished", whose).catch(() => []);
  /**
   * @param {number} checkpoint
   * @param {number} steps
   */
  async function discard(checkpoint, steps) {
    const loss = `Episode ${checkpoint} will be deleted, with its ${plural(steps, "step")}. This cannot be undone.`;
    if (!(await confirmLoss(node.parentElement ?? node, "Discard this game?", loss, "Discard the game"))) return;
    // The list that follows shows whether it is gone.
    await post("play/discard", { checkpoint }).catch(() => {});
    await drawUnfinished(node, whose, resume);
  }
  const rows = games.map(({ id, steps }) =>
    el(
      ".row",
      el("span.grow", `Unfinished: episode ${id}, ${plural(steps, "step")}`),
      button("Go on", () => resume(id), null, { "aria-label": `Go on with episode ${id}` }),
      button("Discard", () => discard(id, steps), null, { "aria-label": `Discard episode ${id}` }),
    ),
  );
  fill(node, rows).hidden = !rows.length;
}
