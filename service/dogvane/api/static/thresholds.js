// Trying a threshold on the settled cases, and their calibration. It changes nothing.

import { $, html, rebuild, write } from "./dom.js";
import { count, counted, moment, NOTHING, percent, quantity, sentence } from "./format.js";
import { client } from "./server.js";

const LEAST_REST_MS = 5000;
// The server reads many cases for each reply, so the page rests this many times as long as it took.
const REST = 30;
const FEW_POSITIVES = 30;
const ALWAYS_SHOWN = [0.01, 0.05, 0.2, 0.5, 0.8];
const DAY_MS = 86_400_000;

export class Thresholds {
  #state;
  #found = null;
  #failure = null;
  // The threshold that is being tried, or null for the one in force.
  #tried = null;
  #asking = new AbortController();
  #dueAt = 0;

  constructor() {
    $("threshold-slider").addEventListener("input", ({ target }) => {
      this.#try(this.#found.thresholds[target.value].threshold);
      $("threshold").value = this.#tried;
    });
    $("threshold").addEventListener("input", ({ target }) => this.#try(Number(target.value)));
    $("threshold-days").addEventListener("change", () => this.#askAgain());
  }

  reset() {
    this.#found = this.#tried = this.#failure = null;
    $("threshold-days").value = "";
    this.#askAgain();
  }

  paint(state, live) {
    this.#state = state;
    if (live && performance.now() >= this.#dueAt) this.#ask();
    if (this.#tried === null) $("threshold").value = state.settings.threshold;
    this.#draw();
  }

  #try(threshold) {
    this.#tried = threshold;
    if (isThreshold(threshold) && !this.#rowOf(threshold)) this.#askAgain();
    this.#draw();
  }

  #rowOf(threshold) {
    return this.#found?.thresholds.find((row) => row.threshold === threshold);
  }

  #askAgain() {
    this.#asking.abort();
    this.#dueAt = 0;
  }

  async #ask() {
    const [{ signal }, began] = [(this.#asking = new AbortController()), performance.now()];
    const threshold = isThreshold(this.#tried) ? this.#tried : undefined;
    const days = $("threshold-days").value || undefined;
    this.#dueAt = Infinity;
    try {
      this.#found = await client.thresholds(this.#state.name, { threshold, days, signal });
      this.#failure = null;
    } catch (error) {
      if (signal.aborted) return;
      [this.#found, this.#failure] = [null, sentence(error.message)];
    }
    const now = performance.now();
    this.#dueAt =
      now + (this.#failure ? LEAST_REST_MS : Math.max(LEAST_REST_MS, REST * (now - began)));
  }

  #draw() {
    const [found, own] = [this.#found, this.#state.settings.threshold];
    const settled = found?.cases > 0;
    $("threshold-body").hidden = $("threshold-days").hidden = !settled;
    $("calibration").hidden = !found?.calibration.length;
    $("no-thresholds").hidden = settled;
    const none = "No case is settled yet. A case is settled at its deadline at the latest.";
    write(
      $("no-thresholds"),
      this.#failure ?? (found ? none : "The cases have not been read yet."),
    );
    if (!settled) return;

    const tried = this.#tried ?? own;
    const [row, slider] = [this.#rowOf(tried), $("threshold-slider")];
    slider.max = found.thresholds.length - 1;
    if (row) slider.value = found.thresholds.indexOf(row);
    slider.ariaValueText = String(tried);
    const marks = new Map([
      [tried, "tried"],
      [own, "in force"],
    ]);
    const rows = found.thresholds
      .filter(({ threshold }) => marks.has(threshold) || ALWAYS_SHOWN.includes(threshold))
      .map((one) => [cellsOf(one, marks.get(one.threshold)), marks.has(one.threshold)]);
    rebuild($("threshold-rows"), rows, (all) => all.map((one) => tableRow(...one)));
    write($("threshold-error"), isThreshold(tried) ? "" : "Give a number between 0 and 1.");
    write($("threshold-note"), noteOf(found, row));
    rebuild($("calibration-rows"), found.calibration.map(bandCells), (all) =>
      all.map((one) => tableRow(one)),
    );
  }
}

const isThreshold = (value) => value > 0 && value < 1;

function cellsOf({ threshold, flagged, flagged_a_day, precision, recall }, mark) {
  const name = mark ? `${threshold}, ${mark}` : String(threshold);
  return [name, count(flagged), quantity(flagged_a_day), percent(precision), percent(recall)];
}

function bandCells({ low, high, cases, predicted, observed }) {
  const range = `${quantity(100 * low)}–${quantity(100 * high)}%`;
  return [range, count(cases), percent(predicted), percent(observed)];
}

function tableRow([name, ...values], marked = false) {
  const cells = values.map((value) => html("td", { class: "value" }, value));
  return html(
    "tr",
    { class: marked ? "marked" : "" },
    html("th", { scope: "row" }, name),
    ...cells,
  );
}

function noteOf({ cases, positives, sampled, since, until }, row) {
  const counts = `${counted(cases, "settled case")}, ${count(positives)} of them positive`;
  return [
    `From ${sampled ? "a sample of " : ""}${counts}, as they were scored from ${moment(since)} to ${moment(until)}.`,
    "Younger cases are left out, since their labels may yet come.",
    new Date(until) - new Date(since) < DAY_MS && "“A day” is scaled up from less than a day.",
    positives < FEW_POSITIVES && "So few positives give only rough figures.",
    row?.unknown &&
      `The outcome of ${count(row.unknown)} of those flagged at ${row.threshold} is unknown, so precision covers only the rest.`,
  ]
    .filter(Boolean)
    .join(" ");
}
