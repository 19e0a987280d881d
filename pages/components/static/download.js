// The download button of the Export and Review pages.
import { get, newKey, sleep, url } from "./api.js";
import { count, el, fill, plural } from "./dom.js";
import { outbox } from "./outbox.js";

export function save(href) {
  el("a", { href, download: "" }).click();
}

/** `say(text, isError)` is told how it went. */
export async function download(query, say, signal) {
  try {
    await outbox.saved();
    await get("export/ready", query);
    const ticket = newKey();
    save(url("export", { ...query, ticket }));
    say("Downloading…");
    for (let pause = 100; !signal.aborted; pause = Math.min(2 * pause, 3000)) {
      await sleep(pause);
      const receipt = await get("export/receipt", { ticket });
      if (!receipt) continue;
      const leftOut = Object.entries(receipt.left_out).map(([reason, n]) => ` Left out ${count(n)}: ${reason}.`);
      return say(`Downloaded ${plural(receipt.rows, "row")}.${leftOut.join("")}`);
    }
  } catch (error) {
    say(error.message, true);
  }
}

export function mount(root, { query, label = "Download JSONL" }, signal) {
  const status = el(".dim", { role: "status" });
  const say = (text, isError) => fill(status, el(isError ? "span.error" : "span", text));
  fill(root, el(".row", el("button.primary.large", { onclick: () => download(query, say, signal) }, label), status));
}
