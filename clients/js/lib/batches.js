// Packs samples, queries and labels into request bodies.

import { invalid, invalidSample } from "./errors.js";
import { isObject, plainFeatures } from "./values.js";

export async function* batchesOf(given, mostRows = Infinity, mostCharacters) {
  if (!(mostRows >= 1)) throw invalid("batchSize must be at least 1");
  const many = isObject(given) && (Symbol.iterator in given || Symbol.asyncIterator in given);
  let [start, size, parts] = [0, 0, []];
  const cut = () => {
    const batch = { start, body: `[${parts.join(",")}]` };
    [start, size, parts] = [start + parts.length, 0, []];
    return batch;
  };
  for await (const record of many ? given : [given]) {
    const part = encoded(record, start + parts.length);
    if (parts.length && size + part.length > mostCharacters) yield cut();
    size += part.length + 1;
    if (parts.push(part) >= mostRows) yield cut();
  }
  if (parts.length) yield cut();
}

// One label for each id, which says the same of them all.
export async function* labelsFor(ids, said) {
  for await (const id of isObject(ids) ? ids : [ids]) yield { id, ...said };
}

export async function* markingLast(batches) {
  let held;
  for await (const batch of batches) {
    if (held) yield held;
    held = batch;
  }
  if (held) yield { ...held, last: true };
}

function encoded(record, row) {
  if (!isObject(record)) throw invalidSample("it must be an object", row);
  // JSON has no NaN and no invalid date. Either would become null, which withdraws a label.
  if (record.label !== null && JSON.stringify(record.label) === "null") {
    throw invalidSample("the label is missing", row);
  }
  const id = typeof record.id === "bigint" ? String(record.id) : record.id;
  return JSON.stringify({ ...record, features: plainFeatures(record.features, row), id });
}
