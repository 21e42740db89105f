// Opens the screen that the address names, and connects the controls around the table.

import { Refusal, api, reporting } from "./api.js";
import { byId } from "./dom.js";
import { Game } from "./game.js";
import { switchLanguage, text, useSavedLanguage } from "./language.js";
import { Replay } from "./replay.js";
import { place, prefer, preference } from "./settings.js";
import { askSetup } from "./setup.js";

const app = {
  screen: null,
  options: null,
  setup: null,
  usesKeyboard: false,
  start: reporting(start),
  resume: reporting(resume),
  replay: reporting(replay),
};

async function start(setup) {
  const state = await api.start(setup);
  app.setup = state.setup;
  app.screen = new Game(app, state);
  await app.screen.playFrom(0);
}

async function resume(id) {
  const state = await api.game(id);
  if (!state.setup) return replay({ game: id, deal: 1 });
  app.setup = state.setup;
  app.screen = new Game(app, state);
  return app.screen.draw();
}

async function replay({ game, deal, ...view }) {
  app.screen = new Replay(app, await api.deal(game, Number(deal)), view);
  app.screen.draw();
  await app.screen.loadReview();
}

async function openAddress() {
  app.options ??= await api.options();
  app.setup ??= app.options.setup;
  const where = place();
  try {
    if (where.game) await (where.deal ? replay(where) : resume(where.game));
    else await start(app.setup);
  } catch (error) {
    if (error.status === 404) await start(app.setup);
    throw error;
  }
}

async function openRecord({ target }) {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  if (!file) return;
  if (file.size > app.options.limits.record_bytes) throw new Refusal(413, text.refused[413]);
  await replay({ game: (await api.upload(file)).id, deal: 1 });
}

function press(event) {
  app.usesKeyboard = true;
  const taken = event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog, select, input");
  if (!taken && app.screen?.press(event.key)) event.preventDefault();
}

useSavedLanguage();
byId("pace").value = preference("pace", "1");
byId("pace").onchange = ({ target }) => prefer("pace", target.value);
byId("new").onclick = () => app.options && askSetup(app.options, app.setup, app.start);
byId("cancel").onclick = () => byId("setup").close();
byId("help").onclick = () => byId("rules").showModal();
byId("open").onclick = () => byId("file").click();
byId("file").onchange = reporting(openRecord);
byId("language").onclick = () => {
  switchLanguage();
  app.screen?.draw();
};
addEventListener("keydown", press);
addEventListener("pointerdown", () => (app.usesKeyboard = false));
addEventListener("hashchange", reporting(openAddress));
reporting(openAddress)();
