// Opens the screen that the address names, and connects the controls around the table.

import { Refusal, api } from "./api.js";
import { byId, fill, lastWins } from "./dom.js";
import { Game } from "./game.js";
import { switchLanguage, text, useSavedLanguage } from "./language.js";
import { drawRefusal, reporting, waitingFor } from "./notices.js";
import { arriveAt, noteVisit, showRecent } from "./recent.js";
import { Replay } from "./replay.js";
import { place, prefer, preference, remember } from "./settings.js";
import { askSetup } from "./setup.js";

const DOUBLE_PRESS = 400; // milliseconds

const app = {
  screen: null,
  leaving: false, // another screen has been asked for
  options: null,
  setup: null,
  draft: null, // the choices of a new game that has not started, which the form offers again
  usesKeyboard: false,
  start: reporting(start),
  resume: reporting((game) => go(() => screenAt({ game }))),
  replay: reporting((where) => go(() => screenAt(where))),
};

const nextScreen = lastWins();

/** Show the screen that `load` gives, unless another is asked for meanwhile. Back undoes a `step`. */
async function go(load, { step = true, fromStart = false, doing = "loading" } = {}) {
  const isLast = nextScreen();
  app.leaving = true;
  let screen;
  try {
    screen = await waitingFor(doing, load());
  } catch (error) {
    if (!isLast()) return;
    app.leaving = false;
    app.screen?.draw(); // a menu goes back to what is shown
    throw error;
  }
  if (!isLast()) return;
  Object.assign(app, { screen, leaving: false, setup: screen.state?.setup ?? app.setup });
  if (screen.state) app.draft = null;
  arriveAt(screen.place, { step });
  await screen.begin({ fromStart });
}

function start(setup, how) {
  return go(async () => new Game(app, await api.start(setup)), { fromStart: true, doing: "dealing", ...how });
}

async function screenAt({ game, deal, ...view }) {
  if (deal) return new Replay(app, await api.deal(game, Number(deal)), view);
  const state = await api.game(game);
  return state.file ? screenAt({ game, deal: state.file.first }) : new Game(app, state);
}

async function openAddress() {
  const where = place();
  app.options ??= await api.options();
  app.setup ??= app.options.setup;
  if (!where.game) return start(app.setup, { step: false });
  try {
    return await go(() => screenAt(where), { step: false });
  } catch (error) {
    if (app.screen) remember(app.screen.place);
    else await start(app.setup, { step: false });
    throw error;
  }
}

async function openRecord({ target }) {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  if (!file) return;
  const limit = (app.options ??= await api.options()).limits.record_bytes;
  if (file.size > limit) throw new Refusal("too_large", { limit });
  const upload = async () => {
    const { id, file: { first } } = await api.upload(file);
    noteVisit({ game: id });
    return screenAt({ game: id, deal: first });
  };
  await go(upload, { doing: "opening" });
}

function showHelp() {
  fill(byId("help-records"), app.options && text.helpRecords(app.options.limits.record_bytes / 1e6));
  byId("rules").showModal();
}

let lastPress = {};

/** Enter or the space bar, held down or pressed twice, would act on whatever the first press brought up. */
function isRepeated({ key, repeat, target }) {
  const twice = key === lastPress.key && Date.now() - lastPress.time < DOUBLE_PRESS;
  lastPress = { key, time: Date.now() };
  return (repeat || twice) && ["Enter", " "].includes(key) && target.matches("button:not(body > header *, #actions *, #pages *)");
}

/** A menu outside a dialog keeps the up and down arrows; the screen gets the keys that it uses. */
function press(event) {
  app.usesKeyboard = true;
  const taken = event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]");
  if (isRepeated(event) || (!taken && app.screen?.press(event.key))) event.preventDefault();
}

useSavedLanguage();
byId("pace").value = preference("pace", "1");
byId("pace").onchange = ({ target }) => prefer("pace", target.value);
byId("new").onclick = () => app.options && askSetup(app.options, app.draft ?? app.setup, (setup) => app.start((app.draft = setup)));
byId("cancel").onclick = () => byId("setup").close();
byId("recent").onclick = reporting(() => showRecent(app));
byId("help").onclick = showHelp;
byId("open").onclick = () => byId("file").click();
byId("file").onchange = reporting(openRecord);
byId("language").onclick = () => {
  switchLanguage();
  drawRefusal();
  app.screen?.draw();
};
addEventListener("keydown", press);
addEventListener("pointerdown", () => (app.usesKeyboard = false));
addEventListener("hashchange", () => {
  document.querySelector("dialog[open]")?.close();
  reporting(openAddress)();
});
reporting(openAddress)();
