// Two episodes of one task side by side, opened at their first difference.
import { get, post } from "./api.js";
import { blind } from "./blind.js";
import { diagnosisOf } from "./diagnosis.js";
import { aftermath } from "./dialogue.js";
import { openDialog } from "./dialog.js";
import { button, clip, el, fill, signed } from "./dom.js";
import { scrollKeys } from "./keys.js";
import { outbox } from "./outbox.js";
import { markOf } from "./outline.js";
import { infoAfterMessages, stepInfo } from "./step_info.js";
import { isConversation, transcript } from "./transcript.js";
import { brief } from "./view_fields.js";
import { drawObservation } from "./views.js";

const AROUND = 4;
const TITLES = { 1: "Left is better", 0: "Right is better", 0.5: "Equal" };

function withMasks(episode) {
  const untrained = new Set(episode.step_messages.filter((_, step) => ["skip", "context"].includes(markOf(episode, step))));
  return episode.messages.map((message, at) => (untrained.has(at) ? { ...message, masked: true } : message));
}

function side(episode, at, difference) {
  const step = episode.steps[at];
  const seen = step ? step.observation : episode.final_observation;
  const from = Math.max(0, at - AROUND);
  const chip = ({ action }, offset) => {
    const differs = from + offset === difference;
    return el(differs ? "span.chip.differs" : "span.chip", { "aria-current": from + offset === at }, `${differs ? "≠ " : ""}${from + offset + 1}. ${clip(brief(episode.named_actions?.[from + offset] ?? action), 30)}`);
  };
  const after = episode.steps[at + 1]?.observation ?? episode.final_observation;
  const focus = episode.step_messages[at] ?? 0;
  const here = el("span.here", at === difference ? " · first difference" : " ");
  const drawn =
    seen && !isConversation(episode)
      ? [drawObservation(seen, { action: step?.action, after, episode, grid: episode.grids?.[Math.min(at, episode.steps.length)] }), stepInfo(episode.steps, at)]
      : transcript(withMasks(episode), { focus, marksTrained: true, extras: (index) => index === focus && here, after: infoAfterMessages(episode) });
  const stage = el(".stage", { tabIndex: 0, role: "region", "aria-label": `Episode ${episode.id}` }, drawn, aftermath(episode));
  requestAnimationFrame(() => here.isConnected && (stage.scrollTop = here.offsetTop - 60));
  return el(".rival", el("b", `#${episode.id}`, !blind.on && [" · ", el("bdi", episode.policy), ` · return ${signed(episode.return)}`]), el(".remarks", episode.steps.slice(from, at + AROUND).map(chip)), stage);
}

export async function openCompare(review, beside) {
  const item = review.queue.current;
  await outbox.saved();
  const rivals = await get("rivals", { id: item.id, beside });
  if (!rivals.length) return review.say("No other episode has this task. Fork this one, or run more attempts.", true);
  const [own] = await post("replays", { ids: [item.id], tree: false, joined: true });
  const [sides, status, picked] = [el(".sides"), el("span.grow.dim"), el(".remarks", { role: "status" })];
  let [place, at, other] = [0, 0, null];

  function draw(step) {
    const { difference, picks: all } = rivals[place];
    const standing = all.filter((said) => !blind.on || said.reviewer === blind.reviewer);
    const latest = standing.findLast((said) => said.reviewer === review.judging.reviewer);
    const who = (said) => (said === latest ? "Your pick" : said.reviewer || "Imported");
    fill(picked, standing.length ? standing.map((said) => el("span.chip", el("bdi", who(said)), `: ${TITLES[+said.score].toLowerCase()}`)) : el("span.dim", "Nobody has picked between these two."));
    for (const [at, node] of buttons.entries()) node.setAttribute("aria-pressed", picks[at][1] === TITLES[+latest?.score]);
    at = Math.max(0, Math.min(step, Math.max(own.steps.length, other.steps.length)));
    fill(sides, side(own, at, difference), side(other, at, difference));
    fill(status, `Rival ${place + 1} of ${rivals.length}. ${difference == null ? "No step differs." : `The first difference is at step ${difference + 1}.`} Keys: ← → step, j k rival.`);
  }
  async function show(wanted) {
    const chosen = (wanted + rivals.length) % rivals.length;
    [other] = await post("replays", { ids: [rivals[chosen].id], tree: false, joined: true });
    place = chosen;
    const found = diagnosisOf(item.replay);
    pair.hidden = found?.repair !== other.id || found.hindsight;
    review.showBeside(other.id);
    draw(rivals[place].difference ?? 0);
  }
  function pick(better) {
    review.judging.pick(item, other.id, better);
    dialog.close();
    review.go(review.queue.at + 1);
  }

  const picks = [["1", TITLES[1], "this"], ["2", TITLES[0], "other"], ["3", TITLES[0.5], "neither"]];
  const buttons = picks.map(([key, title, better]) => button(title, () => pick(better), key));
  const pair = button("DPO pair", () => review.downloadPair((text, isError) => fill(status, el(isError ? "span.error" : "span", text))), "y");
  await show(0);
  const dialog = openDialog(review.root, "Compare", sides, picked, el(".row", status, pair, buttons));
  dialog.className = "rb-compare";
  dialog.addEventListener("close", () => review.showBeside(null));
  const keys = { ArrowLeft: () => draw(at - 1), ArrowRight: () => draw(at + 1), j: () => show(place + 1), k: () => show(place - 1), y: () => pair.hidden || pair.click() };
  for (const [key, , better] of picks) keys[key] = () => pick(better);
  for (const binding of scrollKeys(() => sides.querySelectorAll(".rb-stage"))) keys[binding.keys[0]] = binding.action;
  dialog.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}
