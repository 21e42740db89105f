// The games and records that this browser has had open, to go back to.

import { api } from "./api.js";
import { nameOf } from "./board.js";
import { button, byId, fill, html, note } from "./dom.js";
import { text } from "./language.js";
import { rulesName, saveLink, verdict } from "./panels.js";
import { prefer, preference } from "./settings.js";

const MAX_REMEMBERED = 256;

let ownVisits = ""; // in case the browser's storage is off

const visited = () => preference("games", ownVisits).split(",").filter(Boolean);

export function noteVisit(id) {
  ownVisits = [...new Set([id, ...visited()])].slice(0, MAX_REMEMBERED).join();
  prefer("games", ownVisits);
}

export const lastFinished = async () => (await api.overviews(visited())).find(({ file, finished }) => !file && finished > 0);

function describe(game) {
  if (game.file) return [html("bdi", {}, game.file.name), note(text.games(game.file.games))];
  const { match, scores, result } = game;
  return [
    scores.map((score, seat) => `${nameOf(game, seat)}: ${score}`).join(" · "),
    note([
      rulesName(game.rules),
      match && text.dealOf(match.deal, match.deals),
      result ? verdict(game) : text.turn(game.turn + 1, game.turns),
    ].filter(Boolean).join(" · ")),
  ];
}

export async function showRecent(app) {
  const games = await api.overviews(visited());
  const closing = (action) => () => {
    byId("recent-games").close();
    action();
  };
  fill(byId("recent-list"), games.map((game) =>
    html("li", { "aria-current": game.id === app.screen?.place.game && "true" },
      button(null, describe(game), closing(() => app.resume(game.id)), { class: "return" }),
      !game.file && game.finished > 0 && [
        button(null, text.review, closing(() => app.replay({ game: game.id, deal: game.finished }))),
        saveLink(null, game.id),
      ])));
  byId("recent-games").showModal();
}
