// The panels that a game and a replay share: status, log, advice and result.

import { nameOf } from "./board.js";
import { chip } from "./cards.js";
import { heading, html, margin, percent, row, short, signed } from "./dom.js";
import { text } from "./language.js";

const chips = (names) => names.map((name) => chip(name));

export const note = (...content) => html("p", { class: "note" }, content);

export const rulesName = (rules) => (Object.hasOwn(text.presets, rules) ? text.presets[rules] : rules);

export const announce = (deal, { seat, card, flipped }) => [
  (flipped ? text.flips : text.plays)(nameOf(deal, seat), seat === deal.you), " ", chip(card),
];

export function status(deal, scene) {
  const { match } = deal;
  const progress = scene.seat === null ? text.dealOver : text.turn(Math.min(scene.turn + 1, deal.turns), deal.turns);
  const standings = scene.seat === null ? match?.standings : match?.standings_before;
  return [
    heading(progress),
    note(rulesName(deal.rules)),
    match && note([text.dealOf(match.deal, match.deals), text.scoring[match.by], match.target && text.firstTo(match.target)].filter(Boolean).join(" · ")),
    match && html("table", { id: "standings" },
      standings.map((standing, seat) => row("td", nameOf(deal, seat), short(standing)))),
  ];
}

/** The plays of `frames`, newest first. `remark` may add to a frame's line. */
export function log(deal, frames, remark = () => null) {
  const lines = frames.flatMap(({ play, pending }, index) => {
    if (!play || pending) return [];
    return html("li", { class: play.flipped ? "flip" : "" },
      html("bdi", { class: "name" }, play.flipped ? `↳ ${text.flip}` : nameOf(deal, play.seat)),
      chip(play.card),
      html("span", { class: "verb" }, play.took.length ? text.takes : text.stays),
      chips(play.took),
      play.payment > 0 && html("span", { class: "verb payment" }, text.fromEach(play.payment)),
      html("b", {}, remark(index), play.points !== 0 && signed(play.points, 0)));
  });
  const turns = Array.from({ length: Math.ceil(lines.length / 2) }, (_, turn) => lines.slice(2 * turn, 2 * turn + 2));
  return [heading(text.log), lines.length ? html("ol", { tabindex: 0 }, turns.reverse()) : note(text.noPlays)];
}

/** What the agent lacked, and what stood in for it. */
export const methodNotes = ({ has_probabilities, worlds }) => [
  !has_probabilities && note(text.noProbabilities),
  worlds > 0 && note(text.playedOn(worlds)),
];

function describe({ card, captures }, pending) {
  if (pending) return card === pending ? text.leave : [html("span", { class: "verb" }, text.takes), chip(card)];
  return [chip(card), captures.length > 0 && html("span", { class: "verb" }, text.takes), chips(captures)];
}

export const advice = (agent, moves, method, pending) => [
  heading(text.adviceOf(agent)),
  html("table", { class: "moves" },
    row("th", text.move, text.probability, text.expected),
    moves.map((move) =>
      row("td",
        describe(move, pending),
        html("span", { class: "share", "--share": move.probability }, percent(move.probability)),
        signed(move.expected_points)))),
  note(text.expectedNote),
  methodNotes(method),
];

export function result(deal, buttons) {
  const { result: outcome, match } = deal;
  const winners = match?.winners ?? outcome.winners;
  const alone = winners.length === 1 && winners[0] === deal.you;
  const names = winners.map((seat) => nameOf(deal, seat));
  const title = (match?.winners ? text.winsMatch : text.wins)(names, alone);
  return [
    heading(outcome.forfeit === null ? title : text.forfeits(nameOf(deal, outcome.forfeit))),
    html("table", {},
      row("th", "", text.score, text.margin, text.madePar, ...(match ? [text.match] : [])),
      outcome.scores.map((score, seat) =>
        row("td", nameOf(deal, seat), String(score), margin(outcome.margins[seat]),
          outcome.made_par[seat] ? "✓" : "–", ...(match ? [short(match.standings[seat])] : [])))),
    buttons && html("footer", {}, buttons),
  ];
}
