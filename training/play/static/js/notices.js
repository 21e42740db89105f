// What is said above the table: refusals, a record's bad lines, and that the page is waiting.

import { Refusal } from "./api.js";
import { html, note, show } from "./dom.js";
import { text } from "./language.js";

const LINES_NAMED = 5;

let refusal = null;
const waits = [];

/** The server's own words are English and can be technical, so they wait behind a click. */
const details = (...content) => html("details", {}, html("summary", {}, text.details), content);

export function drawRefusal() {
  const { code, facts } = refusal ?? {};
  show("error", refusal && [
    (text.refused[code] ?? text.refused.unexpected)(facts),
    ["malformed", "cannot_load", "storage", "unexpected"].includes(code) && facts.detail && details(String(facts.detail)),
    facts.problem && note(text.problem(facts.problem)),
  ]);
}

export function showRefusal(error) {
  if (error && !(error instanceof Refusal)) throw error;
  refusal = error;
  drawRefusal();
  if (!error) return;
  document.querySelector("dialog[open]")?.close(); // it would cover the banner
  scrollTo(0, 0);
}

/** An event handler that shows a refusal to the player. */
export const reporting = (handler) => async (...details) => {
  showRefusal(null);
  try {
    await handler(...details);
  } catch (error) {
    showRefusal(error);
  }
};

export function badLines({ bad_lines: count, problems }) {
  const lines = problems.slice(0, LINES_NAMED).map(({ line }) => line);
  const list = html("ul", {}, problems.map((problem) => html("li", {}, text.problem(problem))));
  return html("details", { open: count <= 2 },
    html("summary", {}, text.badLines(count, lines)), list, count > problems.length && note(text.moreBadLines));
}

/** Say what the page is `doing` until `work` is done. The style sheet hides a short wait. */
export async function waitingFor(doing, work) {
  const draw = () => show("waiting", text.doing[waits.at(-1)]);
  waits.push(doing);
  draw();
  try {
    return await work;
  } finally {
    waits.splice(waits.indexOf(doing), 1);
    draw();
  }
}
