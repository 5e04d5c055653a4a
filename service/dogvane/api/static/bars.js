// A table's rows of names, each with a bar that runs left or right from zero.

import { html, named, write } from "./dom.js";

export class Bar {
  #fill = html("i");
  #value = html("td", { class: "value" });

  constructor(name) {
    const label = html("th", { scope: "row" }, named(name));
    const track = html("td", { class: "track" }, html("div", {}, this.#fill));
    this.row = html("tr", {}, label, track, this.#value);
  }

  // `share` runs from −1 to 1.
  show(share, text) {
    this.#fill.style.transform = `scaleX(${share})`;
    this.#fill.classList.toggle("negative", share < 0);
    write(this.#value, text);
    return this.row;
  }
}
