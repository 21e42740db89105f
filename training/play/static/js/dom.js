// Building elements. Strings only ever become text nodes, so a name in a record cannot be markup.

export const byId = (id) => document.getElementById(id);

const present = (child) => child !== null && child !== undefined && child !== false;

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(present));
  return node;
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (!present(value)) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Fill a section, or hide it when there is nothing to show. */
export function show(id, content) {
  fill(byId(id), content).hidden = !content;
}

export const button = (id, label, onclick, attributes = {}) =>
  html("button", { id, type: "button", onclick, ...attributes }, label);

export const heading = (label) => html("h2", {}, label);

export const note = (...content) => html("p", { class: "note" }, content);

export const field = (label, control) => html("label", {}, html("span", {}, label), control);

/** A menu of `values`, each shown by its `name`. */
export const select = (id, values, name, chosen, change, attributes = {}) =>
  html("select", { id, onchange: ({ target }) => change(values[target.selectedIndex]), ...attributes },
    values.map((value) => html("option", { value: String(value), selected: value === chosen }, name(value))));

export const row = (cell, ...cells) => html("tr", {}, cells.map((item) => html(cell, {}, item)));

export function signed(number, digits = 1) {
  const text = Math.abs(number).toFixed(digits);
  return Number(text) === 0 ? text : (number < 0 ? "−" : "+") + text;
}

/** At most one decimal: par and margins are whole numbers under most rules. */
export const short = (number) => String(Math.round(number * 10) / 10);

export const margin = (number) => signed(number, Number.isInteger(number) ? 0 : 1);

export const percent = (share) => `${Math.round(100 * share)}%`;

/** Gives a function to call as each piece of work begins. That returns a test of whether none has begun since. */
export function lastWins() {
  let begun = 0;
  return () => {
    const own = ++begun;
    return () => own === begun;
  };
}

/** Run `draw`, and give the keyboard's focus back to the control that replaces the focused one. */
export function keepingFocus(draw) {
  const { id } = document.activeElement;
  draw();
  if (id && document.activeElement === document.body) byId(id)?.focus({ preventScroll: true });
}
