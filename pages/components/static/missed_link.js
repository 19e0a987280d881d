// @ts-check
// Streamlit can miss a link that is followed just as the page reruns itself, as it does when a run ends.
// The old page is then drawn again, so the link is followed once more.

const LINK = "[data-testid=stPageLink] a";
const PATIENCE_MILLISECONDS = 2000;

export function followMissedLinks() {
  let timer = 0;
  let isRepeating = false;

  /** @param {string} href */
  function repeat(href) {
    const link = [...document.querySelectorAll(LINK)].find((each) => each.getAttribute("href") === href);
    isRepeating = true;
    if (link instanceof HTMLElement) link.click();
    isRepeating = false;
  }

  // Whoever has turned to something else is not pulled away.
  for (const kind of ["click", "input", "popstate"]) addEventListener(kind, () => clearTimeout(timer), true);
  addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
    const link = target instanceof Element && target.closest(LINK);
    if (isRepeating || !link || ctrlKey || metaKey || shiftKey) return;
    const href = link.getAttribute("href") ?? "";
    const from = location.pathname;
    // The link to the Overview has an empty address.
    if (new URL(href, location.origin).pathname === from) return;
    timer = window.setTimeout(() => location.pathname === from && repeat(href), PATIENCE_MILLISECONDS);
  });
}
