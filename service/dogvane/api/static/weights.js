// The largest weights by name.

import { Bar } from "./bars.js";
import { $, arrange, html, rebuild, write } from "./dom.js";
import { count, plain, signed } from "./format.js";
import { leadingClass, positiveClass } from "./status.js";

const MOST_SHOWN = 12;
// So few keep their order. More are ranked, but not so often that a name cannot be read.
const UNRANKED = 4;
const RANKING_MS = 3000;

export class Weights {
  #bars = new Map();
  #bias = new Bar("bias");
  #rankedAt = -Infinity;
  #chosen;

  constructor() {
    this.#bias.row.className = "bias";
    $("class").addEventListener("change", () => {
      this.reset();
      this.#chosen = $("class").value;
    });
  }

  reset() {
    this.#bars = new Map();
    this.#rankedAt = -Infinity;
    this.#chosen = undefined;
  }

  // Gives the class that is shown, if there are several.
  paint(state) {
    const classes = new Map(Object.entries(state.classes ?? {}));
    const chosen = classes.has(this.#chosen) ? this.#chosen : leadingClass(state);
    $("class").hidden = !classes.size;
    rebuild($("class"), [...classes.keys()], (names) =>
      names.map((value) => html("option", { value }, plain(value))),
    );
    if (classes.size && $("class").value !== chosen) $("class").value = chosen;

    const { feature_names: names, weights, bias } = classes.get(chosen) ?? state;
    this.#rank(names, weights);
    const shown = [...this.#bars].map(([name, bar]) => [bar, weights[names.indexOf(name)] ?? 0]);
    if (state.settings.bias) shown.push([this.#bias, bias]);
    const largest = Math.max(...shown.map(([, weight]) => Math.abs(weight))) || 1;
    const rows = shown.map(([bar, weight]) => bar.show(weight / largest, signed(weight)));
    arrange($("weight-rows"), rows);
    write($("weights-note"), noteOf(state, names.length, chosen));
    return chosen;
  }

  #rank(names, weights) {
    const now = performance.now();
    const full = this.#bars.size === Math.min(names.length, MOST_SHOWN);
    if (full && now - this.#rankedAt < RANKING_MS) return;
    this.#rankedAt = now;
    const order = [...names.keys()];
    if (names.length > UNRANKED) order.sort((a, b) => Math.abs(weights[b]) - Math.abs(weights[a]));
    const top = order.slice(0, MOST_SHOWN).map((index) => names[index]);
    this.#bars = new Map(top.map((name) => [name, this.#bars.get(name) ?? new Bar(name)]));
  }
}

function noteOf({ settings }, total, chosen) {
  if (!total) return "The model has met no features yet.";
  const positive = chosen ?? positiveClass(settings);
  const favoured = positive === undefined ? "label 1" : `“${plain(positive)}”`;
  return [
    total > MOST_SHOWN && `The ${MOST_SHOWN} largest of ${count(total)} listed.`,
    `A positive weight speaks for ${favoured}.`,
    ["auto", "forest"].includes(settings.rule) &&
      "A number can matter more than its weight shows, through its curve.",
    settings.rule === "forest" && "Weights and curves show only the forest's linear part.",
  ]
    .filter(Boolean)
    .join(" ");
}
