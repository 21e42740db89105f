// The server owns the game. These are all the questions that the page asks it.

/** `code` picks a sentence from the words' `refused`, and `facts` fill it in. */
export class Refusal extends Error {
  constructor(code, facts = {}) {
    super(facts.detail ?? code);
    Object.assign(this, { code, facts });
  }
}

async function request(path, init) {
  const reply = await fetch(`api/${path}`, init).catch(() => {
    throw new Refusal("offline");
  });
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new Refusal(body?.code ?? "unexpected", { ...body, status: reply.status });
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
  upload: (file) => request(`records?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file }),
  overviews: (ids) => request(`games?${new URLSearchParams({ ids })}`),
  game: (id) => request(at(id)),
  move: ({ id, version }, card) => post(`${at(id)}/moves`, { version, card }),
  nextDeal: ({ id, version }) => post(`${at(id)}/deals`, { version }),
  hint: ({ id }) => request(`${at(id)}/hint`),
  check: (id) => post(`${at(id)}/checks`, {}),
  list: (id, query) => request(`${at(id)}/deals?${new URLSearchParams(query)}`),
  deal: (id, number) => request(`${at(id)}/deals/${number}`),
  review: (id, number, seat) => request(`${at(id)}/deals/${number}/review?seat=${seat}`),
  recordAddress: (id, number) => `api/${at(id)}/record${number ? `?deal=${number}` : ""}`,
};
