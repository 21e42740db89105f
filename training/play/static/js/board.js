// Draws one scene: a frame from the server, perhaps with a card on its way.
//
// `deal` is what stays the same through a deal: names, par, card values, and `you`, the seat of the
// person playing (null in a record of agents). `viewer` is the seat at the bottom of the screen.

import { back, card, chip, indexOf } from "./cards.js";
import { byId, fill, html, percent, short, signed } from "./dom.js";
import { text } from "./language.js";

const worth = (deal, name) => deal.values[indexOf(name)];

export const nameOf = (deal, seat) => (seat === deal.you ? text.you : deal.labels[seat]);

export const orderOf = (seat, players) => (seat === players - 1 ? text.dealer : text.order(seat));

/** `moves` light up, and can be picked if there is a `pick`; `advice` and `chosen` label them. */
export function drawBoard(deal, scene, viewer, { moves = [], pick, advice, chosen } = {}) {
  const players = deal.names.length;
  const others = Array.from({ length: players - 1 }, (_, place) => (viewer + 1 + place) % players);
  const onTable = (name) => tableCard(deal, scene, name, { moves, pick, advice, chosen });
  byId("table").dataset.players = players;
  fill(byId("others"), others.map((seat) => plate(deal, scene, seat, heldBy(scene, seat))));
  byId("deck").hidden = scene.seat === null && scene.stock === 0 && !scene.pending;
  fill(byId("stock"), stock(scene));
  fill(byId("spot"), scene.pending && onTable(scene.pending));
  fill(byId("layout"), scene.layout.map(onTable)).classList.toggle("crowded", scene.layout.length > 10);
  fill(byId("hand"), scene.hands[viewer].map(onTable));
  fill(byId("own"), plate(deal, scene, viewer));
}

function tableCard(deal, scene, name, { moves, pick, advice, chosen }) {
  const move = moves.find((candidate) => candidate.card === name);
  const opinion = advice?.find((candidate) => candidate.card === name);
  const inReach = moves.some(({ choices }) => choices.includes(name));
  const classes = [
    move?.choices.length && !inReach && "can-capture",
    inReach && (move ? "aimed-at" : "in-reach"),
    scene.taking?.includes(name) && "aimed-at",
  ];
  const aim = (on) => () => {
    for (const node of byId("layout").querySelectorAll(".in-reach")) {
      node.classList.toggle("aimed-at", on && move.choices.includes(node.dataset.card));
    }
  };
  const controls = move && pick && {
    id: `pick-${name}`,
    // The second click of a double click would land on whichever card has moved under it.
    onclick: (event) => event.detail < 2 && pick(name),
    onpointerenter: aim(true),
    onpointerleave: aim(false),
    onfocus: aim(true),
    onblur: aim(false),
  };
  return html("div", { class: "slot" },
    card(name, worth(deal, name), { class: classes.filter(Boolean).join(" "), ...controls }),
    scene.taker && scene.taking[0] === name && card(scene.taker, worth(deal, scene.taker), { class: "taker" }),
    opinion && html("span", { class: `tag ${opinion === advice[0] ? "best" : ""}` },
      html("b", { title: text.preferenceNote }, percent(opinion.probability)), html("span", { title: text.expectedNote }, signed(opinion.expected_points))),
    name === chosen && html("span", { class: "tag chosen" }, chosenAs(name, scene.pending)));
}

function chosenAs(name, pending) {
  if (!pending) return text.played;
  return name === pending ? text.left : text.taken;
}

function heldBy(scene, seat) {
  const hand = scene.hands[seat];
  return html("div", { class: "held", id: `held-${seat}`, role: "group", "aria-label": text.holds(hand.length) },
    hand.map((name) => (name ? chip(name, { "data-card": name }) : back())));
}

function stock(scene) {
  return [
    html("div", { class: "stack", id: "stack", "--depth": Math.ceil(scene.stock / 5) }, scene.stock > 0 && back()),
    html("span", { class: "caption" }, text.stock(scene.stock)),
    scene.bottom && html("span", { class: "caption" }, `${text.bottom} `, chip(scene.bottom)),
  ];
}

/** A player's name, score against par, and pile, richest cards first. */
function plate(deal, scene, seat, held) {
  const score = scene.scores[seat];
  const pile = scene.piles[seat].toSorted((one, other) => worth(deal, other) - worth(deal, one));
  const gain = scene.gain?.seat === seat && scene.gain.points;
  return html("div", { class: `plate ${scene.seat === seat ? "to-move" : ""}`, "data-seat": seat },
    html("div", { class: "who" },
      html("bdi", { class: "name", title: deal.names[seat] }, nameOf(deal, seat)),
      html("span", { class: "order" }, orderOf(seat, deal.names.length))),
    html("div", { class: "points" },
      Boolean(gain) && html("span", { class: "gain" }, signed(gain, 0)),
      html("b", { class: "score" }, String(score)),
      html("span", { class: "par" }, text.par(short(deal.par)))),
    html("div", { class: `meter ${score > deal.par ? "made" : ""}`, "--share": Math.max(0, score / deal.par) }),
    held,
    html("div", { class: "pile" },
      pile.map((name) => chip(name, { "data-card": name, class: worth(deal, name) ? "" : "blank" }))));
}
