// The list of models. It is one stop for the Tab key; the arrow keys move within it.

import { $, arrange, html, write } from "./dom.js";
import { compact, count, percent } from "./format.js";
import { attempted } from "./lib/values.js";
import { concernOf, flagOf, hasRareClass } from "./status.js";

const UNFILTERED_MODELS = 8;
const natural = new Intl.Collator("en", { numeric: true });

// A model's name needs no escaping in an address.
export const addressOf = (name) => `#/${name}`;
export const isModelName = (name) => /^[A-Za-z0-9][\w.-]{0,63}$/.test(name);

// Whatever the address names, even if no model can have that name.
export function chosenName() {
  const given = location.hash.replace(/^#\/?|\/$/g, "");
  return (attempted(() => decodeURIComponent(given)) ?? given) || undefined;
}

export class ModelList {
  loaded = false;
  #rows = new Map();
  #current;

  constructor() {
    $("model-filters").addEventListener("input", () => this.#filter());
    $("models").addEventListener("keydown", (event) => this.#move(event));
  }

  get size() {
    return this.#rows.size;
  }

  get first() {
    return this.#rows.keys().next().value;
  }

  readable(name) {
    return this.#rows.get(name)?.readable ?? false;
  }

  take({ models, unreadable }) {
    const known = this.#rows;
    const all = [...models, ...unreadable].sort((a, b) => natural.compare(a.name, b.name));
    this.#rows = new Map(all.map(({ name }) => [name, known.get(name) ?? new Row(name)]));
    for (const model of all) this.#rows.get(model.name).show(model);
    this.loaded = true;
    const troubled = [...this.#rows.values()].filter((row) => row.troubled).length;
    write($("model-count"), count(this.size));
    write($("attention"), `Needs attention (${count(troubled)})`);
    $("model-filter").hidden = this.size <= UNFILTERED_MODELS;
    $("attention-filter").hidden = !troubled && !$("model-attention").checked;
    $("model-filters").hidden = $("model-filter").hidden && $("attention-filter").hidden;
    this.#filter();
  }

  paint(follower) {
    const row = this.#rows.get(follower?.name);
    if (follower?.state && !follower.absent) row?.show(follower.state);
    if (row === this.#current) return;
    this.#current?.link.removeAttribute("aria-current");
    this.#current = row;
    row?.link.setAttribute("aria-current", "page");
    // On a narrow screen, someone who comes back to the list expects it where they left it.
    if (!history.state?.drawer) row?.link.scrollIntoView({ block: "nearest" });
    this.#filter();
  }

  #filter() {
    const text = $("model-filter").hidden ? "" : $("model-filter").value.trim().toLowerCase();
    const onlyTroubled = $("model-attention").checked;
    const shown = [...this.#rows.values()].filter(
      (row) => row.name.toLowerCase().includes(text) && (row.troubled || !onlyTroubled),
    );
    const items = shown.map((row) => row.item);
    arrange($("model-list"), items);
    const focused = shown.find((row) => row.link === document.activeElement);
    const stop = focused ?? (shown.includes(this.#current) ? this.#current : shown[0]);
    for (const row of shown) row.link.tabIndex = row === stop ? 0 : -1;
    $("no-match").hidden = shown.length > 0;
  }

  #move(event) {
    const links = [...$("model-list").querySelectorAll("a")];
    const at = links.indexOf(event.target);
    if (at < 0 && event.key === "Enter") return links[0]?.click();
    const inList = at < 0 ? {} : { ArrowUp: at - 1, Home: 0, End: links.length - 1 };
    const to = { ArrowDown: at + 1, ...inList }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    links[to]?.focus();
    this.#filter();
  }
}

class Row {
  #figure = html("span", { class: "aside" });
  #flag = html("span");
  #rare = false;

  constructor(name) {
    this.name = name;
    const title = html("span", { class: "name" }, name);
    this.link = html("a", { href: addressOf(name) }, title, this.#flag, this.#figure);
    this.item = html("li", {}, this.link);
  }

  show(model) {
    const flag = flagOf(model);
    this.readable = "samples" in model;
    this.troubled = concernOf(model) !== null;
    this.#rare = this.readable && hasRareClass(model, this.#rare);
    write(this.#figure, this.readable ? summaryOf(model, this.#rare) : "unreadable");
    write(this.#flag, flag?.label ?? "");
    this.#flag.className = `flag ${flag?.tone ?? ""}`;
  }
}

function summaryOf({ samples, pending, metrics, error }, rare) {
  if (!samples) return pending ? `${compact(pending)} awaiting a label` : "no samples yet";
  if (!rare) return `error ${percent(error.rolling)}`;
  return `average precision ${percent(metrics.average_precision)}`;
}
