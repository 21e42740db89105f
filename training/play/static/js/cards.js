// Cards, in three sizes: on the table, in a pile, and within a line of text.

import { html, svg } from "./dom.js";
import { text } from "./language.js";

// Pips on a face of 100 by 140, as [x, y].
const sides = (...heights) => heights.flatMap((y) => [[37.5, y], [62.5, y]]);
const middle = (...heights) => heights.map((y) => [50, y]);
const PIPS = {
  2: middle(42, 102),
  3: middle(42, 72, 102),
  4: sides(42, 102),
  5: [...sides(42, 102), ...middle(72)],
  6: sides(42, 72, 102),
  7: [...sides(40, 74, 106), ...middle(57)],
  8: [...sides(40, 73, 106), ...middle(56.5, 89.5)],
  9: [...sides(38, 61, 85, 108), ...middle(73)],
  T: [...sides(38, 61, 85, 108), ...middle(49.5, 96.5)],
};

export const RANKS = [..."A23456789TJQK"];
export const SUITS = [..."CDHS"];

/** A card's place in the server's lists of 52 numbers. */
export const indexOf = ([rank, suit]) => 4 * RANKS.indexOf(rank) + SUITS.indexOf(suit);

export const rankOf = (name) => name[0].replace("T", "10");
const colour = (name) => ("DH".includes(name[1]) ? "red" : "black");

const mark = (id, x, y, size) =>
  svg("use", { href: `#${id}`, x: x - size / 2, y: y - size / 2, width: size, height: size });

const suit = (name, x, y, size) => mark(`suit-${name[1]}`, x, y, size);

const corner = (name, transform) =>
  svg("g", { transform },
    svg("text", { x: 14, y: 24, class: name[0] === "T" ? "index wide" : "index" }, rankOf(name)),
    suit(name, 14, 35, 13));

function picture(name) {
  const rank = name[0];
  if (rank === "A") return suit(name, 50, 72, 50);
  if (rank in PIPS) return PIPS[rank].map(([x, y]) => suit(name, x, y, "789T".includes(rank) ? 17 : 20));
  return [
    svg("rect", { class: "frame", x: 28, y: 32, width: 44, height: 78, rx: 5 }),
    svg("g", { class: "crown" }, mark(`court-${rank}`, 50, 55, 34)),
    suit(name, 50, 88, 29),
  ];
}

/** A full face and a plain one; the style sheet picks by the card's size. */
const face = (name) =>
  svg("svg", { viewBox: "0 0 100 140", "aria-hidden": "true" },
    svg("g", { class: "full" }, corner(name), corner(name, "rotate(180 50 70)"), picture(name)),
    svg("g", { class: "plain" },
      svg("text", { x: 8, y: 48, class: name[0] === "T" ? "wide" : "" }, rankOf(name)),
      suit(name, 50, 94, 62)));

export function card(name, points, attributes = {}) {
  const label = text.card(name) + (points ? `, ${text.worth(points)}` : "");
  const tag = attributes.onclick ? "button" : "div";
  return html(tag,
    {
      role: tag === "div" && "img",
      "aria-label": label,
      "data-card": name,
      ...attributes,
      class: `card ${colour(name)} ${attributes.class ?? ""}`,
    },
    face(name),
    points !== 0 && html("span", { class: "coin" }, String(points)));
}

export const back = () => html("div", { class: "card back" });

export const chip = (name, attributes = {}) =>
  html("span",
    {
      role: "img",
      "aria-label": text.card(name),
      ...attributes,
      class: `chip ${colour(name)} ${attributes.class ?? ""}`,
    },
    rankOf(name),
    suitMark(name[1]));

export const suitMark = (letter) => svg("svg", { viewBox: "0 0 100 100" }, mark(`suit-${letter}`, 50, 50, 100));
