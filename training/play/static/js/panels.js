// The panels that a game and a replay share: status, log, advice and result.

import { api } from "./api.js";
import { nameOf } from "./board.js";
import { chip } from "./cards.js";
import { button, heading, html, margin, note, percent, row, short, signed } from "./dom.js";
import { text } from "./language.js";
import { reporting } from "./notices.js";

const RED_FIVES = ["5D", "5H"];

const chips = (names) => names.map((name) => chip(name));

export const verb = (words) => html("span", { class: "verb" }, words);

/** It saves the game on show from a record `file`, or else all the `finished` deals of a game that is being played. */
export function saveButton(id, { id: game, finished, file, number }) {
  const name = file ? `${file.name.replace(/\.[^.]*$/, "")}-game-${number}` : "chinese-ten";
  return button(id, file ? text.saveGame : text.saveDeals(finished), reporting(async () => {
    await api.game(game); // a download that fails would not tell the page
    html("a", { href: api.recordAddress(game, file && number), download: `${name}.jsonl` }).click();
  }));
}

export const rulesName = (rules) => (Object.hasOwn(text.presets, rules) ? text.presets[rules] : rules);

/** A sentence for each way in which the rules differ from the standard game's. */
export const houseRules = (rules, capture) =>
  Object.entries(capture === "best" ? { ...rules, capture } : rules).map(([rule, setting]) =>
    html("p", { class: "note house-rule" }, text.houseRules[rule]?.(setting) ?? rule));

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
    houseRules(deal.house_rules, deal.capture),
    match && note([text.dealOf(match.deal, match.deals), text.scoring[match.by], match.target && text.firstTo(match.target, match.cap)].filter(Boolean).join(" · ")),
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
      verb(play.took.length ? text.takes : text.stays),
      chips(play.took),
      play.payment > 0 && html("span", { class: "verb payment" }, text.fromEach(play.payment)),
      html("b", {}, remark(index), play.points !== 0 && signed(play.points, 0)));
  });
  const turns = Array.from({ length: Math.ceil(lines.length / 2) }, (_, turn) => lines.slice(2 * turn, 2 * turn + 2));
  const bonus = frames.at(-1).seat === null && deal.result?.bonus;
  if (bonus?.at_the_end) {
    turns.push(html("li", {},
      html("bdi", { class: "name" }, nameOf(deal, bonus.seat)), chips(RED_FIVES),
      html("span", { class: "verb payment" }, text.fromEach(bonus.each))));
  }
  return [heading(text.log), lines.length ? html("ol", { id: "plays", tabindex: 0 }, turns.reverse()) : note(text.noPlays)];
}

/** What the agent lacked, and what stood in for it. */
export const methodNotes = ({ has_probabilities, worlds }) => [
  !has_probabilities && note(text.noProbabilities),
  worlds > 0 && note(text.playedOn(worlds)),
];

export const warnings = (agent, unfamiliar) =>
  unfamiliar.map((what) => html("p", { class: "warning" }, text.unfamiliar[what](agent)));

function describe({ card, captures }, pending) {
  if (pending) return card === pending ? text.leave : [verb(text.takes), chip(card)];
  return [chip(card), captures.length > 0 && verb(text.takes), chips(captures)];
}

export function advice(deal, moves, method, pending) {
  const estimates = moves.some(({ exact }) => !exact);
  return [
    heading(text.adviceOf(deal.adviser_label)),
    estimates && warnings(deal.adviser_label, method.unfamiliar),
    html("table", { class: "moves" },
      row("th", text.move, text.preference, text.expected),
      moves.map((move) =>
        row("td",
          describe(move, pending),
          html("span", { class: "share", "--share": move.probability }, percent(move.probability)),
          move.exact ? html("span", { class: "exact" }, margin(move.expected_points), " ", verb(text.certain)) : signed(move.expected_points)))),
    note(text.preferenceNote, text.expectedNote),
    methodNotes({ ...method, worlds: estimates ? method.worlds : 0 }),
  ];
}

/** Who has won a finished deal, or the match that it ended. */
export function verdict(deal) {
  const { result: outcome, match } = deal;
  if (outcome.forfeit !== null) return text.forfeits(nameOf(deal, outcome.forfeit));
  const winners = match?.winners ?? outcome.winners;
  const alone = winners.length === 1 && winners[0] === deal.you;
  return (match?.winners ? text.winsMatch : text.wins)(winners.map((seat) => nameOf(deal, seat)), alone);
}

export function result(deal, buttons) {
  const { result: { scores, margins, bonus, forfeit }, match } = deal;
  const paid = (seat) => signed(bonus.each * (seat === bonus.seat ? scores.length - 1 : -1), 0);
  const columns = [
    ["", (seat) => nameOf(deal, seat)],
    bonus && [text.bonus, paid],
    [text.score, (seat) => String(scores[seat])],
    [text.margin, (seat) => margin(margins[seat])],
    match && [text.match, (seat) => short(match.standings[seat])],
  ].filter(Boolean);
  const cutShort = match?.winners && match.target && Math.max(...match.standings) < match.target;
  return [
    heading(verdict(deal)),
    html("table", {},
      row("th", ...columns.map(([title]) => title)),
      scores.map((_, seat) => row("td", ...columns.map(([, cell]) => cell(seat))))),
    bonus && html("p", { class: "note", id: "bonus" }, chips(RED_FIVES), " ", text.redFives(nameOf(deal, bonus.seat), bonus.each)),
    forfeit === null && note(cutShort && text.capReached(match.cap), match?.winners ? text.matchWon[match.by] : text.highestWins),
    buttons && html("footer", {}, buttons),
  ];
}
