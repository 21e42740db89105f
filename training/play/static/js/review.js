// The review of a deal: how much was luck, and which moves cost most.

import { nameOf } from "./board.js";
import { chip } from "./cards.js";
import { heading, html, note, signed } from "./dom.js";
import { text } from "./language.js";
import { methodNotes, verb, warnings } from "./panels.js";

const atMoments = (items, moments) => moments.map((wanted) => items.find(({ moment }) => moment === wanted));

const amount = (points) => html("b", { class: points < 0 ? "loss" : "profit" }, signed(points));

/** A card played, or what the `pending` card did at a choice of captures. */
function action(card, pending) {
  if (!pending) return chip(card);
  return card === pending ? verb(text.stays) : [verb(text.takes), chip(card)];
}

export function reviewPanel(deal, review, goTo) {
  const line = (id, label, points, kind) => html("div", { id, class: `sum ${kind ?? ""}` }, html("span", {}, label), amount(points));
  const link = (moment, turn, ...content) =>
    html("li", {}, html("button", { type: "button", onclick: () => goTo(moment) }, verb(text.turnNumber(turn + 1)), content));
  const costly = atMoments(review.decisions, review.costliest);
  const swings = atMoments(review.flips, review.swings);
  return [
    heading(text.review),
    line("final-margin", text.finalMargin, review.margin),
    line("luck", text.luck, review.luck, "part"),
    line("without-luck", text.withoutLuck, review.margin - review.luck, "part"),
    line("total-cost", text.totalCost(deal.adviser_label), -review.cost),
    warnings(deal.adviser_label, review.method.unfamiliar),
    html("h3", {}, text.costliest),
    costly.length === 0 && note(text.noMistakes),
    html("ol", { id: "costly" },
      costly.map(({ moment, turn, card, pending, moves, cost }) =>
        link(moment, turn, pending && chip(pending), action(card, pending), verb(text.insteadOf), action(moves[0].card, pending), amount(-cost)))),
    swings.length > 0 && html("h3", {}, text.swings),
    html("ol", { id: "swings" },
      swings.map(({ moment, turn, seat, card, luck }) =>
        link(moment, turn, chip(card), html("bdi", { class: "name" }, nameOf(deal, seat)), amount(luck)))),
    methodNotes({ ...review.method, has_probabilities: true }),
  ];
}
