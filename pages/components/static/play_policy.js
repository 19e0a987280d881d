// Leaves the rest of a fork to a policy or a model. Each step is one request, so that it can be stopped.
import { button, el, fill } from "./dom.js";
import { draftOf } from "./drafts.js";

export function handOver(game) {
  const choice = el("select.grow", { "aria-label": "Policy", onchange: () => (model.hidden = Boolean(choice.value)) });
  const endpoint = el("input", { "aria-label": "Endpoint", placeholder: "http://localhost:8000/v1" });
  const name = el("input", { "aria-label": "Model", placeholder: "Model" });
  const model = el(".play-fields", { hidden: true, oninput: () => typed.set([endpoint.value, name.value]) }, endpoint, name);
  const typed = draftOf(game.settings.database, "model");
  [endpoint.value, name.value] = typed.get() ?? ["", ""];
  const node = el(".play-fields", el(".row", choice, button("Let it go on", run)), model);

  async function run() {
    let going = true;
    const stop = button("Stop", () => (going = false));
    game.side.prepend(stop);
    const asked = { policy: choice.value, endpoint: endpoint.value, model: name.value };
    while (going && !game.signal.aborted) going = (await game.send("hand-over", asked)) && going && !game.view.over;
    stop.remove();
  }

  return {
    draw(policies) {
      if (!choice.length) fill(choice, policies.map((policy) => el("option", policy)), el("option", { value: "" }, "A language model"));
      return node;
    },
  };
}
