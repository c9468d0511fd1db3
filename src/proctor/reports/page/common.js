"use strict";

const $ = (selector) => document.querySelector(selector);

/** Strings become text nodes, so nothing that a test prints is ever read as markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) if (child) node.append(child);
  return node;
}

function button(className, text, onClick) {
  const node = element("button", className, text);
  node.addEventListener("click", onClick);
  return node;
}

function counted(number, noun) {
  const ending = number === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${ending}`;
}

function span(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  const minutes = Math.floor(Math.round(seconds) / 60);
  if (minutes < 60) return `${minutes} min ${Math.round(seconds) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function joined(separator, ...parts) {
  return parts.filter(Boolean).join(separator);
}

function listIn(map, key) {
  if (!map.has(key)) map.set(key, []);
  return map.get(key);
}

/** Computed when it is first needed, since a run may have 200,000 tests. */
function lazily(compute) {
  let value;
  return () => (value ??= compute());
}
