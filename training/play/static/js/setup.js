// The dialog for a new game. It offers only what the server listed.

import { orderOf } from "./board.js";
import { byId, field, fill, html, keepingFocus, select } from "./dom.js";
import { text } from "./language.js";
import { houseRules, rulesName } from "./panels.js";

const USUAL_TARGET = { points: 500, deals: 3 };

const upTo = (count) => Array.from({ length: count }, (_, index) => index);

/** Open the dialog on the `previous` setup, and call `start` with the new one. */
export function askSetup(options, previous, start) {
  const { deals, target, by } = previous.match ?? {};
  const choice = {
    ...previous,
    opponents: [...previous.opponents],
    length: previous.match ? (target ? "target" : "deals") : "one",
    by: by ?? "points",
    deals: (!target && deals) || 4,
    cap: (target && deals) || options.limits.deals,
    target: target ?? USUAL_TARGET[by ?? "points"],
  };
  drawChoices(options, choice);
  byId("setup").querySelector("form").onsubmit = () => start(asSetup(choice));
  byId("setup").showModal();
}

function asSetup({ players, seat, rules, capture, opponents, length, by, deals, target, cap }) {
  const match = { one: null, deals: { by, deals }, target: { by, target, deals: cap } }[length];
  return { players, seat, rules, capture, opponents, match };
}

function drawChoices(options, choice) {
  const { agents } = options;
  if (choice.seat >= choice.players) choice.seat = null;
  choice.opponents = upTo(choice.players - 1).map((index) =>
    [choice.opponents[index], choice.opponents[0], agents[0]].find((name) => agents.includes(name)));

  const menu = (id, label, values, name, chosen, change) =>
    field(label, select(`choose-${id}`, values, name, chosen, (value) => {
      change(value);
      keepingFocus(() => drawChoices(options, choice));
    }));
  const setting = (key, label, values, name, also = () => {}) =>
    menu(key, label, values, name, choice[key], (value) => also((choice[key] = value)));
  const number = (key, label, max = options.limits.deals) =>
    field(label, html("input", {
      id: `choose-${key}`, type: "number", required: true, min: 1, max, value: choice[key],
      oninput: ({ target }) => (choice[key] = target.valueAsNumber),
    }));

  fill(byId("choices"),
    setting("players", text.players, options.players, String),
    setting("seat", text.yourSeat, [null, ...upTo(choice.players)], (seat) => (seat === null ? text.anySeat : orderOf(seat, choice.players))),
    choice.opponents.map((name, index) =>
      menu(`opponent-${index}`, text.opponent(index + 1), agents, (agent) => options.labels[agent], name, (value) => (choice.opponents[index] = value))),
    setting("rules", text.rules, Object.keys(options.rules), rulesName),
    houseRules(options.rules[choice.rules]),
    setting("capture", text.capture, Object.keys(text.captures), (capture) => text.captures[capture]),
    setting("length", text.length, Object.keys(text.lengths), (length) => text.lengths[length]),
    choice.length !== "one" && [
      setting("by", text.decidedBy, Object.keys(text.scoring), (by) => text.scoring[by], (by) => (choice.target = USUAL_TARGET[by])),
      choice.length === "deals"
        ? number("deals", text.numberOfDeals)
        : [number("target", text.target, options.limits[choice.by === "points" ? "target" : "deals"]), number("cap", text.cap)],
    ]);
}
