// The server owns the game. These are all the questions that the page asks it.

import { byId, show } from "./dom.js";
import { text } from "./language.js";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, init) {
  const reply = await fetch(`api/${path}`, init).catch(() => {
    throw new Refusal(0, text.offline);
  });
  const body = await reply.json().catch(() => ({ detail: reply.statusText }));
  if (reply.ok) return body;
  throw new Refusal(reply.status, text.refused[reply.status] ?? `${text.failed} ${body.detail}`);
}

const post = (path, body) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

const at = (id) => `games/${encodeURIComponent(id)}`;

export const api = {
  options: () => request("options"),
  start: (setup) => post("games", setup),
  upload: (file) => request("records", { method: "POST", body: file }),
  game: (id) => request(at(id)),
  move: ({ id, version }, card) => post(`${at(id)}/moves`, { version, card }),
  nextDeal: ({ id, version }) => post(`${at(id)}/deals`, { version }),
  hint: ({ id }) => request(`${at(id)}/hint`),
  deal: (id, number) => request(`${at(id)}/deals/${number}`),
  review: (id, number, seat) => request(`${at(id)}/deals/${number}/review?seat=${seat}`),
  recordAddress: (id) => `api/${at(id)}/record`,
};

/** An event handler that shows a refusal to the player. */
export const reporting = (handler) => async (...details) => {
  byId("error").hidden = true;
  try {
    await handler(...details);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    show("error", error.message);
  }
};
