// `text` holds the words of the chosen language.

import en from "./words-en.js";
import zh from "./words-zh.js";
import { prefer, preference } from "./settings.js";

export let text = en;

export function useLanguage(code) {
  text = code.startsWith("zh") ? zh : en;
  document.documentElement.lang = text.code;
  for (const node of document.querySelectorAll("[data-text]")) {
    node.textContent = text[node.dataset.text];
  }
  for (const node of document.querySelectorAll("[data-label]")) {
    node.setAttribute("aria-label", text[node.dataset.label]);
  }
}

export const useSavedLanguage = () => useLanguage(preference("language", navigator.language));

export function switchLanguage() {
  useLanguage(text === en ? zh.code : en.code);
  prefer("language", text.code);
}
