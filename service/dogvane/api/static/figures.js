// The row of figures at the top, and the smaller metrics below the dial.

import { $, html, write } from "./dom.js";
import { compact, count, counted, degrees, figure, NOTHING, percent } from "./format.js";

// The first three lead the page of a model with a rare class, so there they are not repeated.
const METRICS = {
  average_precision: "Avg. precision",
  precision: "Precision",
  recall: "Recall",
  auc: "AUC",
  log_loss: "Log-loss",
  f1: "F1",
};

export class Figures {
  #metrics = new Map();

  constructor() {
    Object.entries(METRICS).forEach(([key, label], index) => {
      const value = html("dd");
      this.#metrics.set(key, value);
      const attributes = index < 3 ? { class: "if-common" } : {};
      $("metrics").append(html("div", attributes, html("dt", {}, label), value));
    });
  }

  paint(state, throughput, rare) {
    paintRanking(state);
    paintError(state);
    paintCounts(state, throughput, rare);
    for (const [key, element] of this.#metrics) {
      write(element, state.metrics[key]?.toFixed(3) ?? NOTHING);
    }
  }
}

function paintRanking({ metrics, settings, samples }) {
  const { average_precision, base_rate, precision, recall, flagged } = metrics;
  const [rows, unmeasured] = [Math.min(samples, settings.window), "not measured yet"];
  const tile = (id, value, note, whyNone = unmeasured) => {
    write($(id), percent(value));
    write($(`${id}-note`), value != null ? note : samples ? whyNone : unmeasured);
  };
  // A window may hold only a handful of a rare class, and the reader must see that.
  const [chosen, caught] = [flagged * rows, flagged * rows * precision];
  const found = caught ? `${count(caught)} of ${count(caught / recall)} caught` : "none caught";
  tile("average-precision", average_precision, `base rate ${percent(base_rate)}`);
  tile("precision", precision, `${count(caught)} of ${count(chosen)} flagged`, "none flagged");
  tile("recall", recall, found, "no positives lately");
  tile("flagged", flagged, `of the last ${count(rows)}`);
}

function paintError({ error: { rolling, majority, previous_label }, score_angle }) {
  const baseline = rolling === null ? null : Math.min(majority ?? 1, previous_label ?? 1);
  write($("score-angle"), degrees(score_angle, 0));
  write($("score-angle-note"), score_angle == null ? "not measured yet" : "from the reference");
  write($("error"), percent(rolling));
  write($("error-note"), `best baseline ${percent(baseline)}`);
}

function paintCounts(state, throughput, rare) {
  const { samples, backlog, held, error } = state;
  const speed = throughput === null ? NOTHING : rate(throughput);
  for (const key of ["samples", "backlog", "pending", "rejected"]) {
    write($(key), figure(state[key]));
  }
  write($("throughput"), speed);
  write($("pending-note"), held ? `${counted(held, "label")} held` : "awaiting a label");
  // With a rare class the error says little, and the backlog has no tile of its own.
  let note = samples ? `${percent(error.total)} wrong in all` : "none learned";
  if (rare && samples) note = throughput ? `${speed} a second` : "learned";
  if (rare && backlog) note = `${counted(backlog, "entry", "entries")} to learn`;
  write($("samples-note"), note);
}

// Two digits, since the third would only flicker.
function rate(perSecond) {
  const rounded = Number(perSecond.toPrecision(2));
  if (rounded < 10) return String(Number(rounded.toFixed(1)));
  return rounded < 1e6 ? count(rounded) : compact(rounded);
}
