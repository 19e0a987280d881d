"""From a key to the next episode's paint, beside a Streamlit rerun of the same page."""

import shutil
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from rollbook.db.database import Database
from support.dashboard import running_dashboard
from support.review_page import open_review
from support.tools import play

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
    await rerun;
  }
  await painted();
  return performance.now() - start;
}"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder) / "a.db") as db:
        play(db, episodes=10_000)
        with running_dashboard(db.path) as dashboard, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(base_url=dashboard.url, viewport={"width": 1280, "height": 720})
            open_review(page)
            times: dict[str, list[float]] = {"g": [], "": []}
            for _ in range(ROUNDS):
                for key, taken in times.items():
                    page.wait_for_timeout(300)
                    taken.append(page.evaluate(TIMED, key))
    for name, taken in zip(("Key to paint", "Streamlit rerun"), times.values(), strict=True):
        low, median, high = statistics.quantiles(taken, n=4)
        print(f"{name:16} {median:6.1f} ms  (middle half {low:.1f} to {high:.1f})")
    print(f"The key is {statistics.median(times['']) / statistics.median(times['g']):.1f}x faster.")


if __name__ == "__main__":
    main()
