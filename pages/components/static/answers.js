// @ts-check
// The answer to a click is drawn near its button, which may stand at the window's edge. This brings it into view.

const ANSWER_MILLISECONDS = 60_000;

export function revealAnswers() {
  /** @type {{button: Element, at: number} | null} */
  let pressed = null;
  addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("[data-testid=stButton] button, [data-testid=stFormSubmitButton] button");
    pressed = button ? { button, at: Date.now() } : null;
  });
  // Whoever has turned to something else is not pulled back.
  for (const kind of ["wheel", "touchmove", "input"]) addEventListener(kind, () => (pressed = null), { passive: true });
  new MutationObserver((changes) => {
    if (!pressed?.button.isConnected || Date.now() - pressed.at > ANSWER_MILLISECONDS) return;
    const { button } = pressed;
    const added = changes.flatMap((change) => [...change.addedNodes]).filter((node) => node instanceof Element);
    const alerts = added.flatMap((node) => [...(node.matches("[data-testid=stAlert]") ? [node] : node.querySelectorAll("[data-testid=stAlert]"))]);
    const place = button.closest("[data-testid=stColumn], [data-testid=stDialog], [data-testid=stMain]");
    const answer = alerts.find((alert) => place?.contains(alert) && button.compareDocumentPosition(alert) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!answer) return;
    pressed = null;
    // Its text is drawn a moment after its box.
    setTimeout(() => answer.scrollIntoView({ block: "nearest" }), 100);
  }).observe(document.body, { childList: true, subtree: true });
}
