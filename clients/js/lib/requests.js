// The addresses and the idempotency keys of requests.

import { invalid } from "./errors.js";
import { attempted } from "./values.js";

export const DEFAULT_URL = "http://127.0.0.1:8421";

export function keyFor(given, batch) {
  if (given === undefined) return crypto.getRandomValues(new Uint32Array(4)).join("-");
  if (/^[!-~]{1,100}$/.test(given)) return batch ? `${given}#${batch}` : given;
  throw invalid("a key must be 1 to 100 visible ASCII characters");
}

export const pathOf = (name, route = "", ...names) =>
  [`/v1/models/${segmentOf(name)}${route}`, ...names.map(segmentOf)].join("/");

// The id of a case or of an entity may be a whole number.
export const idOf = (id) => (typeof id === "bigint" || Number.isSafeInteger(id) ? String(id) : id);

// URLs resolve dots, so deleting a snapshot named ".." would delete its model.
function segmentOf(name) {
  if (typeof name === "string" && !/^\.{0,2}$/.test(name)) return encodeURIComponent(name);
  throw invalid(`'${name}' cannot be a name or an id in a URL`);
}

export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export function baseOf(given) {
  const url = attempted(() => new URL(given, globalThis.location?.href));
  if (/^https?:$/.test(url?.protocol)) return (url.origin + url.pathname).replace(/\/+$/, "");
  throw invalid(`the server's URL must look like ${DEFAULT_URL}`);
}
