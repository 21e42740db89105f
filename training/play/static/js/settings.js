// What the browser remembers: preferences in its storage, and the open game in the address.

export function preference(name, fallback) {
  try {
    return localStorage.getItem(name) ?? fallback;
  } catch {
    return fallback; // storage can be switched off
  }
}

export function prefer(name, value) {
  try {
    localStorage.setItem(name, value);
  } catch {
    // The choice then lasts until the page is closed.
  }
}

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** A `step` is one that the browser's Back undoes. */
export function remember(where, { step = false } = {}) {
  const address = `#${new URLSearchParams(where)}`;
  if (address !== location.hash) history[step ? "pushState" : "replaceState"](null, "", address);
}
