// @ts-check
// The box below a task's conversation, in which a person replies in words.
import { el, fill, longText } from "./dom.js";

const SLOW_SECONDS = 10;

/**
 * @param {object} reply
 * @param {boolean} reply.hasUser Without a user, a reply is the final answer.
 * @param {number} reply.step A draft from an earlier step was sent, though a reload may have hidden the answer.
 * @param {string} reply.was The reply that is being corrected.
 * @param {{get: () => any, set: (typed: unknown) => void, clear: () => void}} draft
 * @param {(text: string) => void} send
 */
export function replyBox({ hasUser, step, was }, draft, send) {
  if (draft.get() && draft.get().step !== step) draft.clear();
  const placeholder = `${hasUser ? "Reply to the user" : "Your final answer"}. Shift+Enter starts a new line.`;
  const box = el("textarea.grow", { "aria-label": "Reply", rows: 1, dir: "auto", placeholder, value: draft.get()?.text ?? was });
  box.addEventListener("input", () => (box.value ? draft.set({ step, text: box.value }) : draft.clear()));
  box.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) node.requestSubmit();
  });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    if (box.value.trim() && !box.readOnly) send(box.value);
  }
  const node = el("form.row.reply-box", { onsubmit }, box, el("button.primary", hasUser ? "Send" : "Answer", el("kbd", "↵")));
  return node;
}

/**
 * Shows a reply that is on its way, and for how long its answer has been awaited. Gives what takes both away.
 * @param {HTMLElement} stage
 * @param {string} whom
 * @param {string} [said]
 */
export function showWaiting(stage, whom, said) {
  const status = el(".dim", { role: "status" }, `Waiting for ${whom}…`);
  const node = el(".chat.transcript.waiting", said && el(".message.assistant", el(".role", "assistant"), longText(said)), status);
  const since = Date.now();
  const timer = setInterval(() => {
    const seconds = Math.round((Date.now() - since) / 1000);
    const advice = seconds >= SLOW_SECONDS ? " Nothing is lost if it fails, or if you leave and come back." : "";
    fill(status, `Waiting for ${whom}: no answer for ${seconds} s.${advice}`);
  }, 1000);
  stage.append(node);
  stage.scrollTop = stage.scrollHeight;
  return () => {
    clearInterval(timer);
    node.remove();
  };
}
