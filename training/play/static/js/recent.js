// The games and records that this browser has had open, to go back to.

import { api } from "./api.js";
import { nameOf } from "./board.js";
import { button, byId, fill, html, note, short } from "./dom.js";
import { text } from "./language.js";
import { rulesName, saveButton, verdict } from "./panels.js";
import { prefer, preference, remember } from "./settings.js";

const MAX_REMEMBERED = 256;

let ownPlaces = "[]"; // in case the browser's storage is off

/** The place at which each game was left, the latest first. */
const places = () => JSON.parse(preference("places", ownPlaces));

const visited = () => places().map(({ game }) => game);

export function noteVisit(place) {
  ownPlaces = JSON.stringify([place, ...places().filter(({ game }) => game !== place.game)].slice(0, MAX_REMEMBERED));
  prefer("places", ownPlaces);
}

/** Put a place in the address and in the list of games. */
export function arriveAt(place, how) {
  remember(place, how);
  noteVisit(place);
}

export const lastFinished = async () => (await api.overviews(visited())).find(({ file, finished }) => !file && finished > 0);

function describe(game) {
  if (game.file) return [html("bdi", {}, game.file.name), note(text.games(game.file.games))];
  const { match, scores, result } = game;
  const ending = match && !match.winners ? () => text.dealOver : verdict;
  return [
    (match?.standings ?? scores).map((score, seat) => `${nameOf(game, seat)}: ${short(score)}`).join(" · "),
    note([
      rulesName(game.rules),
      match && text.scoring[match.by],
      match && text.dealOf(match.deal, match.deals),
      result ? ending(game) : text.turn(game.turn + 1, game.turns),
    ].filter(Boolean).join(" · ")),
  ];
}

export async function showRecent(app) {
  const games = await api.overviews(visited());
  const closing = (action) => () => {
    byId("recent-games").close();
    action();
  };
  const returnTo = ({ id, file }) => (file ? app.replay(places().find(({ game }) => game === id) ?? { game: id }) : app.resume(id));
  fill(byId("recent-list"), games.map((game) =>
    html("li", { "aria-current": game.id === app.screen?.place.game && "true" },
      button(null, describe(game), closing(() => returnTo(game)), { class: "return" }),
      !game.file && game.finished > 0 && [
        button(null, text.review, closing(() => app.replay({ game: game.id, deal: game.finished }))),
        saveButton(null, game),
      ])));
  byId("recent-games").showModal();
}
