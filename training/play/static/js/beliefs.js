// What the adviser believes each opponent holds: a grid of ranks and suits, with a chance in each cell.

import { nameOf } from "./board.js";
import { RANKS, SUITS, indexOf, rankOf, suitMark } from "./cards.js";
import { heading, html, note, percent } from "./dom.js";
import { text } from "./language.js";
import { warnings } from "./panels.js";

/** `beliefs` has 52 chances for each opponent's seat. Where `scene` shows a hand, that is marked. */
export function beliefsPanel(deal, beliefs, method, scene, viewer) {
  const seats = deal.names.map((_, place) => (viewer + place) % deal.names.length)
    .filter((seat) => beliefs[seat] && scene.hands[seat].length > 0);
  if (!seats.length) return null;
  const known = (seat) => scene.hands[seat].filter(Boolean);
  return [
    heading(text.beliefsOf(method.reader ?? deal.adviser_label)),
    warnings(method.reader, method.reader_unfamiliar),
    seats.map((seat) => [
      html("h3", {}, html("bdi", {}, nameOf(deal, seat)), ` · ${text.holds(scene.hands[seat].length)}`),
      grid(seat, beliefs[seat], known(seat)),
    ]),
    note(text.beliefsNote, known(seats[0]).length > 0 && text.ringsNote),
  ];
}

function grid(seat, chances, held) {
  const cell = (name) => {
    const chance = chances[indexOf(name)];
    const isHeld = held.includes(name);
    if (!chance && !isHeld) return html("td");
    const label = `${text.card(name)}: ${percent(chance)}`;
    return html("td",
      { class: `${isHeld ? "is-held" : ""} ${chance > 0.6 ? "likely" : ""}`, "--share": chance, "data-belief": name, title: label, "aria-label": label },
      String(Math.round(100 * chance)));
  };
  return html("table", { class: "beliefs", "data-seat": seat },
    html("tr", {}, html("th"), RANKS.map((rank) => html("th", {}, rankOf(rank)))),
    SUITS.map((suit) => html("tr", {}, html("th", { class: "DH".includes(suit) && "loss" }, suitMark(suit)), RANKS.map((rank) => cell(rank + suit)))));
}
