"""From a key to the next episode's paint, beside a Streamlit rerun of the same page."""

import json
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Episode
from support.agents import agent, calls
from support.dashboard import running_dashboard
from support.review_page import open_review
from support.tools import find_chromium, play

ROUNDS = 30
# Both clocks run in the page, and stop after the frame that follows the change.
TIMED = """async (key) => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const app = document.querySelector('[data-testid="stApp"]');
  let started = false;
  const rerun = new Promise((done) => new MutationObserver((_, watcher) => {
    started ||= app.dataset.testScriptState !== "notRunning";
    if (started && app.dataset.testScriptState === "notRunning") done(watcher.disconnect());
  }).observe(app, { attributes: true }));
  const start = performance.now();
  if (key) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  else {
    dispatchEvent(new PopStateEvent("popstate"));  // Streamlit answers this by running the page again.
    // Now and then the page never shows that the script was running, and so the rerun cannot be timed.
    if (await Promise.race([rerun, new Promise((done) => setTimeout(done, 5000, true))])) return null;
  }
  // An episode that was not loaded in time counts until it is on screen.
  while (document.querySelector(".rb-stage > .rb-empty")) await painted();
  await painted();
  return performance.now() - start;
}"""


def long_episode(number: int) -> Episode:
    """100 KB: 40 turns of Markdown, each with a shell command and 2 KB of JSON that comes back."""

    def turn(step: int) -> list[dict[str, object]]:
        rows = [{"order": f"{number}-{step}-{n}", "status": "delivered", "total": n * 1.5} for n in range(35)]
        text = f"Episode {number}, step {step}. I will look at **these orders** with `grep`:\n\n"
        text += "".join(f"- Order {n} may have been charged twice, so it needs a look.\n" for n in range(6))
        return calls("bash", json.dumps(rows), step % 9 == 8, text, command=f"grep -r {step} orders/ | head")

    return agent(*map(turn, range(40)), system="Follow the shop's rules. " * 200, task=str(number))


def measure(db: Database) -> None:
    with running_dashboard(db.path) as dashboard, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(base_url=dashboard.url, viewport={"width": 1280, "height": 720})
        open_review(page)
        times: dict[str, list[float]] = {"g": [], "": []}
        for _ in range(ROUNDS):
            for key, taken in times.items():
                page.wait_for_timeout(300)
                if milliseconds := page.evaluate(TIMED, key):
                    taken.append(milliseconds)
    for name, taken in zip(("Key to paint", "Streamlit rerun"), times.values(), strict=True):
        low, median, high = statistics.quantiles(taken, n=4)
        print(f"{name:16} {median:6.1f} ms  (middle half {low:.1f} to {high:.1f}, {len(taken)} rounds)")
    print(f"The key is {statistics.median(times['']) / statistics.median(times['g']):.1f}x faster.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with Database(Path(folder) / "hands.db") as db:
            print("10,000 hands of Blackjack")
            play(db, episodes=10_000)
            measure(db)
        with Database(Path(folder) / "agents.db") as db:
            size = sum(len(message.content) for message in long_episode(0).messages)
            print(f"\n200 agent episodes of {size // 1000} KB")
            add_episodes(db, map(long_episode, range(200)))
            measure(db)


if __name__ == "__main__":
    main()
