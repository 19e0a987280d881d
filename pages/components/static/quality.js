// Estimates of move quality, shown as estimates.
import { button, clip, count, el, signed } from "./dom.js";
import { brief } from "./view_fields.js";

const BADGES = { mistake: ["span.badge.bad", "?? mistake"], sound: ["span.badge.good", "✓ sound (estimate)"] };

export const verdictBadge = (step) => {
  if (!(step?.verdict in BADGES)) return false;
  const [tag, words] = BADGES[step.verdict];
  return el(tag, { title: `An estimate, from ${count(step.visits)} stored plays of this move` }, words);
};

export const advice = (step, onfork) =>
  step?.verdict === "mistake" &&
  el(
    ".banner",
    el("b", `${clip(brief(step.better), 60)} was better`),
    el("div", `Estimated cost ${step.cost.toFixed(2)}, from ${count(step.visits)} and ${count(step.better_visits)} visits.`),
    button("Fork here", onfork, "f"),
  );

export const qualityChips = (quality) => [
  quality?.luck && el("span.chip.unsure", { title: "An estimate: its outcome and its play disagree" }, quality.luck),
  quality?.rank && el("span.chip", { title: "Among the attempts at this task" }, `rank ${quality.rank}, advantage ${signed(quality.advantage)}`),
];
