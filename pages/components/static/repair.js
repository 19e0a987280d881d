// @ts-check
// Repairing a lost episode: the dialog that starts the search, and follows it.
import { get, post, sleep } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, count, el, fill } from "./dom.js";
import { draftOf } from "./drafts.js";

const POLL_MILLISECONDS = 300;

/** @param {any} review */
export async function openRepair(review) {
  const item = review.queue.current;
  const { policies, tools, active } = await get("repair", { id: item.id });
  if (review.root.querySelector("dialog[open]")) return;
  const typed = draftOf(review.settings.database, "model");
  const choice = el("select.grow", { "aria-label": "Policy", onchange: chosen }, policies.map((/** @type {string} */ name) => el("option", name)), el("option", { value: "" }, "A language model"));
  const endpoint = el("input.grow", { "aria-label": "Endpoint", placeholder: "http://localhost:8000/v1" });
  const name = el("input.grow", { "aria-label": "Model", placeholder: "Model" });
  [endpoint.value, name.value] = typed.get() ?? ["", ""];
  // No saved model is chosen unasked, since it may be paid for.
  if (policies.length === 1 || policies[0].startsWith("llm:")) choice.value = "";
  const model = el(".row", { hidden: Boolean(choice.value), oninput: () => typed.set([endpoint.value, name.value]) }, endpoint, name);
  const tries = el("input", { type: "number", min: 1, max: 100, value: 4, required: true, oninput: showBudget });
  const takeover = el("input", { type: "checkbox", onchange: showBudget });
  const agreed = el("input", { type: "checkbox" });
  const [budget, status] = [el(".dim"), el("span.grow", { role: "status" })];
  const stop = button("Stop", () => post("repair/stop", { id: item.id }).catch(refuse), null, { hidden: true });
  const start = button("Repair", null, null, { type: "submit" });
  const fields = el("fieldset.stack", el(".row", choice, el("label", "Tries a step ", tries)), model, el("label", takeover, " Take over: aim only at a win, and train on none of the earlier steps"), budget, tools && el("label", agreed, ` ${tools}`));

  /** @param {any} error */
  function refuse(error) {
    fill(status, el("span.error", error.message));
  }
  function chosen() {
    model.hidden = Boolean(choice.value);
    showBudget();
  }
  const options = () => ({ id: item.id, policy: choice.value, tries: +tries.value, takeover: takeover.checked });
  async function showBudget() {
    const asked = options();
    const said = tries.validity.valid ? await post("repair/budget", asked).catch(refuse) : "";
    if (JSON.stringify(options()) === JSON.stringify(asked)) fill(budget, said);
  }
  /** @param {boolean} isBusy */
  function setBusy(isBusy) {
    fields.disabled = start.hidden = isBusy;
    stop.hidden = !isBusy;
  }
  /** It goes on when the dialog is closed, so that the page still gets the answer. */
  async function follow() {
    let job;
    while ((job = await get("repair/progress", { id: item.id })).active && !review.signal.aborted) {
      fill(status, `Branches played: ${count(job.branches)}. ${job.said}`);
      await sleep(POLL_MILLISECONDS);
    }
    const [replay] = await post("replays", { ids: [item.id] });
    review.update(item, { replay });
    if (job.status !== "finished" || job.said) throw new Error(job.said || "It was stopped.");
    dialog.close();
    if (item === review.queue.current && replay.repair.step != null) review.replay.goTo(replay.repair.step);
    review.say(replay.repair.repair ? `Episode ${item.id} is repaired. Press d to see the repair beside it.` : `Episode ${item.id} was not repaired.`);
  }
  /** @param {() => Promise<unknown>} first */
  async function run(first) {
    setBusy(true);
    try {
      await first();
      await follow();
    } catch (/** @type {any} */ error) {
      setBusy(false);
      if (dialog.open) refuse(error);
      else review.say(error.message, true);
    }
  }
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    run(() => post("repair", { ...options(), endpoint: endpoint.value, model: name.value, replay_tools: agreed.checked }));
  };
  const about = el(".dim", "A policy plays on from its steps, to find the last one from which it can still be won.");
  const dialog = openDialog(review.root, `Repair episode ${item.id}`, el("form.stack", { onsubmit }, about, fields, el(".row", status, stop, start)));
  (choice.value ? start : endpoint).focus();
  showBudget();
  if (active) run(async () => {});
}
