// The dialog that lists a record file's games. The server filters, sorts and pages them.

import { api } from "./api.js";
import { button, byId, field, fill, html, keepingFocus, lastWins, margin, note, select } from "./dom.js";
import { text } from "./language.js";
import { showRefusal } from "./notices.js";

const queries = new Map(); // by file, so that the list is found as it was left
const nextList = lastWins();

/** Open the list of the file that `deal` is from, and call `open` with a game's number and seat. */
export async function browse(deal, open) {
  if (!queries.has(deal.id)) queries.set(deal.id, { sort: "deal", descending: false, page: 0 });
  const query = queries.get(deal.id);
  const fetchList = () => api.list(deal.id, Object.entries(query).filter(([, value]) => value !== null));
  const pick = (game) => {
    byId("listing").close();
    open(game.number, game.seat);
  };
  const draw = (list) => {
    keepingFocus(() => {
      fill(byId("rows"), list.count ? rows(list, query, deal.number, change, pick) : note(text.noMatches)).scrollTop = 0;
      fill(byId("pages"), pages(list, change));
    });
    byId("listing").setAttribute("aria-busy", false);
  };
  async function change(changes) {
    const isLast = nextList();
    Object.assign(query, { page: 0 }, changes);
    byId("listing").setAttribute("aria-busy", true);
    try {
      const list = await fetchList();
      if (isLast()) draw(list);
    } catch (error) {
      showRefusal(error);
    }
  }

  nextList();
  const list = await fetchList();
  fill(byId("listing-title"), deal.file.name || text.openRecord);
  fill(byId("filters"), filters(list, query, change));
  draw(list);
  byId("listing").showModal();
}

function filters(list, query, change) {
  const menu = (key, label, values) =>
    field(label, select(`filter-${key}`, [null, ...values], (value) => String(value ?? text.any), query[key] ?? null, (value) => change({ [key]: value })));
  const number = (key, label, step) =>
    field(label, html("input", {
      id: `filter-${key}`, type: "number", step, min: -1e9, max: 1e9, value: query[key],
      oninput: ({ target }) => change({ [key]: target.value && target.validity.valid ? target.valueAsNumber : null }),
    }));
  return [
    menu("player", text.reviewFor, list.names),
    list.players.length > 1 && menu("players", text.players, list.players),
    number("deal", text.dealNumber, 1),
    number("lowest", text.marginFrom, "any"),
    number("highest", text.marginTo, "any"),
  ];
}

function rows(list, query, current, change, pick) {
  const sorter = (sort, label) => {
    const active = query.sort === sort;
    const order = query.descending ? "descending" : "ascending";
    return html("th", { "aria-sort": active && order },
      button(`sort-${sort}`, label, () => change({ sort, descending: active && !query.descending })));
  };
  const line = (game, index) =>
    html("tr",
      {
        class: list.games[index - 1]?.deal === game.deal && "twin",
        "aria-current": game.number === current && "true",
        onclick: () => pick(game),
      },
      html("td", {}, String(game.deal)),
      html("td", {}, html("button", { type: "button", "aria-label": text.gameOf(game.number, game.deal) }, String(game.number))),
      html("td", {}, game.labels.map((label, seat) => html(seat === game.seat ? "b" : "span", {}, html("bdi", {}, label), `: ${game.scores[seat]}`))),
      html("td", { class: game.margin < 0 ? "loss" : "profit" }, margin(game.margin)));
  return [
    html("table", {},
      html("thead", {}, html("tr", {}, sorter("deal", text.dealNumber), html("th", {}, text.game), sorter("players", text.whoPlayed), sorter("margin", text.margin))),
      html("tbody", {}, list.games.map(line))),
    note(text.listNote),
  ];
}

const pages = ({ count, seats, page, pages: last }, change) => [
  button("page-back", "‹", () => change({ page: page - 1 }), { disabled: page === 0, "aria-label": text.previousPage }),
  button("page-on", "›", () => change({ page: page + 1 }), { disabled: page + 1 === last, "aria-label": text.nextPage }),
  note([text.games(count), seats > count && text.seats(seats), `${page + 1}/${last}`].filter(Boolean).join(" · ")),
];
