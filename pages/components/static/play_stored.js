import { el } from "./dom.js";

/** Says where a game went. A correction also leads to the pair that it makes with its parent. */
export function storedNote(id, status, parent, pairs) {
  const ids = parent ? `${parent},${id}` : id;
  return el(
    ".stored",
    { role: "status" },
    el("b", `Stored as episode ${id}${status && status !== "finished" ? ` (${status})` : ""}.`),
    el("a", { href: `/review?q=id:${ids}` }, parent ? "Review both" : "Review it"),
    parent && (pairs ? el("a", { href: `/export?format=dpo&where=id:${ids}` }, "Export the DPO pair") : el(".dim", "They give no DPO pair: one ended in error.")),
  );
}
