// Downloads, and what the server says of each.
import { get, newKey, post, sleep, url } from "./api.js";
import { count, el, fill, plural } from "./dom.js";
import { outbox } from "./outbox.js";

export function save(href) {
  el("a", { href, download: "" }).click();
}

/** `say(text, isError)` is told how it went. */
export async function download(options, say, signal) {
  try {
    await outbox.saved();
    const ticket = newKey();
    say("Preparing the file…");
    await post("export/order", { ticket, options });
    save(url("export", { ticket }));
    for (let pause = 100; !signal.aborted; pause = Math.min(2 * pause, 3000)) {
      await sleep(pause);
      const receipt = await get("export/receipt", { ticket });
      if (receipt.error) throw new Error(receipt.error);
      if (!receipt.rows) continue;
      const leftOut = Object.entries(receipt.left_out).map(([reason, n]) => ` Left out ${count(n)}: ${reason}.`);
      const cleaned = Object.entries(receipt.cleaned).map(([change, n]) => ` Cleaned ${count(n)}: ${change}.`);
      return say(`Downloaded ${plural(receipt.rows, "row")}.${cleaned.join("")}${leftOut.join("")}${receipt.warnings.map((warning) => ` Warning: ${warning.replace(/\.$/, "")}.`).join("")}`);
    }
  } catch (error) {
    say(error.message, true);
  }
}

/** For each click on a page's button: the status line of its download, which outlives being mounted again. */
const clicks = new Map();

/** Starts the download that a click asked for: an export with these `options`, or the file at `href`. */
export function mount(root, { click, options, href }) {
  if (!clicks.has(click)) {
    const status = el(".dim", { role: "status" });
    const say = (text, isError) => fill(status, el(isError ? "span.error" : "span", text));
    clicks.set(click, status);
    if (href) save(href);
    else download(options, say, new AbortController().signal);
  }
  fill(root, clicks.get(click));
}
