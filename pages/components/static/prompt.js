// @ts-check
// A request to a model, in a fixed-width font, since a board depends on its columns.
import { pictures } from "./chat.js";
import { count, el, fill, fold, json, longText } from "./dom.js";

/** @typedef {{role: string, content: string, images?: {url: string}[], more: number}} Message */

/** @param {Message} message */
const draw = ({ role, content, images, more }) =>
  el(".message.asker", el(".role", role), pictures(images), longText(content, ".text.mono"), more > 0 && el(".dim", `and ${count(more)} more characters`));

/**
 * @param {HTMLElement} root
 * @param {{messages: Message[], tools: {name: string}[], observation: object | null}} request
 */
export function mount(root, { messages, tools, observation }) {
  const names = tools.map((tool) => tool.name).join(", ");
  fill(
    root,
    el(
      ".chat.prompt",
      { tabIndex: 0, role: "region", "aria-label": "The first prompt" },
      messages.map(draw),
      tools.length > 0 && fold(`Tools: ${names}`, () => json(tools)),
      observation && fold("The observation, as the server sent it", () => json(observation)),
    ),
  );
}
