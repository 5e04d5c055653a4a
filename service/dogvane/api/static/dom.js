// Building and changing elements. A string only ever becomes a text node, never markup.

import { plain } from "./format.js";

export const $ = (id) => document.getElementById(id);

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// A user's name for something. If it must wrap, it does so between its parts.
export function named(name) {
  const parts = plain(name).split(/(?<=[._=:/])/);
  return html("bdi", {}, ...parts.flatMap((part, at) => (at ? [html("wbr"), part] : [part])));
}

// The children of a <dl>, from [name, value, hint] for each. A name or a value may be a user's.
export function facts(entries) {
  return entries.map(([name, value, hint]) => {
    const notes = hint ? [html("dd", { class: "note" }, hint)] : [];
    const shown = html("dd", {}, html("bdi", {}, plain(value)));
    return html("div", {}, html("dt", {}, named(name)), shown, ...notes);
  });
}

// Leaving equal text alone keeps a selection in it, and keeps screen readers quiet.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawnFrom = new WeakMap();

// Makes an element's children again only when `source`, any JSON value, has changed.
export function rebuild(element, source, childrenOf) {
  const key = JSON.stringify(source);
  if (drawnFrom.get(element) === key) return;
  drawnFrom.set(element, key);
  element.replaceChildren(...childrenOf(source));
}

// Makes `children` the element's children. Those already in place stay, and so keep the focus.
export function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of [...element.children]) if (!wanted.has(child)) child.remove();
  let next = element.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else element.insertBefore(child, next);
  }
}

export function pill(element, text, tone = "") {
  write(element, text);
  element.className = `pill ${tone}`;
}
