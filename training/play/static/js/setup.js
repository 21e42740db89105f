// The dialog for a new game. It offers only what the server listed.

import { orderOf } from "./board.js";
import { byId, fill, html, keepingFocus } from "./dom.js";
import { text } from "./language.js";
import { rulesName } from "./panels.js";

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
    deals: deals ?? 4,
    target: target ?? USUAL_TARGET[by ?? "points"],
  };
  drawChoices(options, choice);
  byId("setup").querySelector("form").onsubmit = () => start(asSetup(choice));
  byId("setup").showModal();
}

function asSetup({ players, seat, rules, opponents, length, by, ...sizes }) {
  return { players, seat, rules, opponents, match: length === "one" ? null : { by, [length]: sizes[length] } };
}

function drawChoices(options, choice) {
  const { agents } = options;
  if (choice.seat >= choice.players) choice.seat = null;
  choice.opponents = upTo(choice.players - 1).map((index) =>
    [choice.opponents[index], choice.opponents[0], agents[0]].find((name) => agents.includes(name)));

  const field = (label, control) => html("label", {}, html("span", {}, label), control);
  const select = (id, label, values, name, chosen, change) =>
    field(label, html("select",
      {
        id: `choose-${id}`,
        onchange: ({ target }) => {
          change(values[target.selectedIndex]);
          keepingFocus(() => drawChoices(options, choice));
        },
      },
      values.map((value) => html("option", { value: String(value), selected: value === chosen }, name(value)))));
  const setting = (key, label, values, name, also = () => {}) =>
    select(key, label, values, name, choice[key], (value) => also((choice[key] = value)));
  const number = (key, label) =>
    field(label, html("input", {
      id: `choose-${key}`, type: "number", required: true, min: 1, max: options.limits[key], value: choice[key],
      oninput: ({ target }) => (choice[key] = target.valueAsNumber),
    }));

  fill(byId("choices"),
    setting("players", text.players, options.players, String),
    setting("seat", text.yourSeat, [null, ...upTo(choice.players)], (seat) => (seat === null ? text.anySeat : orderOf(seat, choice.players))),
    choice.opponents.map((name, index) =>
      select(`opponent-${index}`, text.opponent(index + 1), agents, String, name, (value) => (choice.opponents[index] = value))),
    setting("rules", text.rules, options.rules, rulesName),
    setting("length", text.length, Object.keys(text.lengths), (length) => text.lengths[length]),
    choice.length !== "one" && [
      setting("by", text.decidedBy, Object.keys(text.scoring), (by) => text.scoring[by], (by) => (choice.target = USUAL_TARGET[by])),
      number(choice.length, choice.length === "deals" ? text.numberOfDeals : text.target),
    ]);
}
