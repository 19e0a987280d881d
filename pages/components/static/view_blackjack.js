import { el } from "./dom.js";

// The game has no suits. These only make a card look like one.
const SUITS = ["♠", "♥", "♣", "♦"];

function card(value, place) {
  const suit = (value + place) % 4;
  const name = value === 1 ? "A" : String(value);
  return el(suit % 2 ? ".card.red" : ".card", { role: "img", "aria-label": `Card ${name}` }, name, el("span", SUITS[suit]));
}

function total(hand) {
  const sum = hand.reduce((a, b) => a + b, 0);
  const best = hand.includes(1) && sum <= 11 ? sum + 10 : sum;
  return `${best}${best > 21 ? ", bust" : best > sum ? " with a usable ace" : ""}`;
}

const hand = (title, cards) => el("div", el(".hand-title", title), el(".hand", cards));

export const fits = (seen) => Array.isArray(seen.player_hand) && Number.isInteger(seen.dealer_card);

export function draw(seen) {
  const dealer = seen.dealer_hand
    ? hand(`Dealer: ${total(seen.dealer_hand)}`, seen.dealer_hand.map((value, at) => card(value, at + 1)))
    : hand("Dealer", [card(seen.dealer_card, 1), el(".card.back", { role: "img", "aria-label": "Hidden card" })]);
  const result = seen.dealer_hand && el(".result", String(seen.text).split("\n").pop());
  return el(".felt", dealer, hand(`Player: ${total(seen.player_hand)}`, seen.player_hand.map(card)), result);
}
