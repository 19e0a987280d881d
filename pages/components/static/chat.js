// Conversations, in the shape of `messages` rows.
import { asText, button, clip, count, el, fold, json, longText } from "./dom.js";
import { unreadParts } from "./unread.js";

const SHOWN_MESSAGES = 60;
const DRAWN_AT_ONCE = 4;
const PAUSE_MILLISECONDS = 25;
const FOLDED_FROM = 600;
export const BOARD = /^( *\S( +\S){2,}\n){2}/m;

function call({ function: { name, arguments: given } }) {
  const fields = given && Object.getPrototypeOf(given) === Object.prototype ? Object.entries(given) : [["arguments", given]];
  const brief = fields.map(([key, value]) => `${key}=${clip(asText(value), 60)}`).join(", ");
  return fold(el("code", clip(`${name}(${brief})`, 160)), () =>
    el("dl.fields", fields.map(([key, value]) => [el("dt", key), el("dd", typeof value === "string" ? longText(value) : json(value))])),
  );
}

export const cost = (meta) =>
  [meta?.completion_tokens != null && `${meta.completion_tokens} tokens`, typeof meta?.seconds === "number" && `${meta.seconds.toFixed(1)} s`].map((fact) => fact && ` · ${fact}`);

export const simulated = (meta) => meta?.simulated === true && " · simulated";

/** Only an image that is held in its URL is drawn, so that nothing is fetched. */
export const pictures = (images) =>
  images?.map(({ url }) => (url.startsWith("data:image/") ? el("img.picture", { src: url, alt: "An image" }) : el(".dim", `An image at ${clip(url, 200)}`)));

export function bubble(message, extras, index = "") {
  const content = message.content ?? "";
  const folded = message.role !== "assistant" && message.role !== "user" && content.length > FOLDED_FROM;
  const untrained = message.masked || message.weight === 0;
  return el(
    `.message.${message.role === "assistant" ? "assistant" : "asker"}${untrained ? ".masked" : ""}${message.failed ? ".failed" : ""}`,
    { "data-message": index },
    el(".role", message.role, simulated(message.meta), message.name && ` · ${message.name}`, message.failed && el("span.bad", " · ✕ failed"), message.resent && " · as the client sent it back", untrained && " · not trained on", cost(message.meta), extras),
    message.reasoning_content && fold("Reasoning", () => longText(message.reasoning_content)),
    pictures(message.images),
    content && (folded ? fold(clip(content, 120), () => longText(content)) : longText(content, BOARD.test(content.slice(0, 2000)) ? ".text.mono" : ".text")),
    message.tool_calls?.map(call),
    unreadParts(message),
  );
}

/** A window of a long conversation, around `focus`. `extras(index)` adds to a message's heading, and `after(index)` follows it. */
export function chat(messages, { focus = 0, extras = () => null, after = () => [], drawMessage = bubble } = {}) {
  const draw = (from, to) => messages.slice(from, to).flatMap((message, at) => [drawMessage(message, extras(from + at), from + at), after(from + at)].flat());
  const earlier = (to) => {
    const from = Math.max(0, to - SHOWN_MESSAGES);
    const more = button(`${count(to)} earlier messages`, () => more.replaceWith(...earlier(from), ...draw(from, to)));
    return to > 0 ? [more] : [];
  };
  const later = (from) => {
    const to = from + SHOWN_MESSAGES;
    const more = button(`${count(messages.length - from)} more messages`, () => more.replaceWith(...draw(from, to), ...later(to)));
    return from < messages.length ? [more] : [];
  };
  const start = focus < SHOWN_MESSAGES ? 0 : focus - 10;
  const end = start + SHOWN_MESSAGES;
  // What is below the screen comes after the first paint, in pieces that hold up no key.
  function extend(from, upTo) {
    const to = Math.min(upTo + DRAWN_AT_ONCE, end);
    node.append(...draw(from, to), ...(to === end ? later(end) : []));
    if (to < Math.min(end, messages.length)) setTimeout(() => node.isConnected && extend(to, to), PAUSE_MILLISECONDS);
  }
  const node = el(".chat", earlier(start));
  extend(start, drawMessage === bubble ? end : focus);
  return node;
}
