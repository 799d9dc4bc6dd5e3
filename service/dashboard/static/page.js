// Building the page. Strings only ever become text nodes.

export const $ = (selector) => document.querySelector(selector);

export function make(tag, { style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(...children);
  return element;
}

export const swatch = (background) => make("i", { className: "swatch", style: { background } });
export const clipped = (text) => make("span", { className: "clipped", title: text }, text);

export function setTag(element, text, tone = "") {
  Object.assign(element, { textContent: text, className: `tag ${tone}` });
  return element;
}

export function showView(name) {
  $("main").replaceChildren($(`#${name}-view`).content.cloneNode(true));
}

export function complain(error) {
  if (error.name === "AbortError") return;
  $("#notice span").textContent = error.message;
  $("#notice").hidden = false;
}

const shown = new WeakMap();

/** Rebuilds an element only when `data` changes, so that a click or an open menu survives. */
export function fill(element, data, build) {
  const key = JSON.stringify(data);
  if (shown.get(element) !== key) element.replaceChildren(...build(data));
  shown.set(element, key);
}

export function clock(seconds, decimals = 0) {
  const rounded = Math.floor(Math.max(0, seconds) * 10 ** decimals + 1e-6) / 10 ** decimals;
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}:${rest}`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
