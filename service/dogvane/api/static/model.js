// One model: its heading, notices and figures, and the cards below them.

import { Charts } from "./charts.js";
import { commandBlock, sampleCommand } from "./commands.js";
import { Dial } from "./dial.js";
import { $, arrange, html, pill, rebuild, write } from "./dom.js";
import { compact, count, counted, figure, NOTHING, percent, plain, sentence } from "./format.js";
import { paintAlarms, paintRejections } from "./logs.js";
import { PredictionForm } from "./predict.js";
import { positiveClass, recentAlarm } from "./standing.js";
import { Weights } from "./weights.js";

const METRICS = { precision: "Precision", recall: "Recall", f1: "F1", log_loss: "Log-loss" };

export class ModelView {
  #dial = new Dial();
  #charts = new Charts();
  #weights = new Weights();
  #form = new PredictionForm();
  #notices = [];
  #metrics = new Map();
  #timeline;
  #alarms = 0;

  constructor() {
    for (const [key, label] of Object.entries(METRICS)) {
      this.#metrics.set(key, html("dd"));
      $("metrics").append(html("div", {}, html("dt", {}, label), this.#metrics.get(key)));
    }
  }

  paint(follower, connected) {
    const { name, state, timeline, absent } = follower;
    const live = connected && !absent;
    write($("name"), name);
    this.#paintNotices(noticesOf(follower));
    rebuild($("facts"), state ? factsOf(state) : [], (facts) =>
      facts.map((fact) => html("li", {}, fact)),
    );
    $("cards").hidden = $("drift").hidden = !state;
    $("unfed").hidden = !state || state.samples > 0 || Boolean(absent || state.problem);
    if (!state) return;

    if (timeline !== this.#timeline) {
      this.#timeline = timeline;
      this.#alarms = state.drift.alarms;
      this.#weights.reset();
      this.#form.reset(name);
    }
    if (state.drift.alarms > this.#alarms) {
      this.#alarms = state.drift.alarms;
      write($("announcer"), `Drift alarm ${this.#alarms} on ${name}.`);
    }
    if (!$("unfed").hidden) commandBlock($("unfed-command"), sampleCommand(state));
    $("cards").classList.toggle("stale", !live);
    pill($("drift"), ...driftOf(state));
    paintFigures(state, live ? follower.throughput : null);
    for (const [key, element] of this.#metrics) {
      write(element, state.metrics[key]?.toFixed(3) ?? NOTHING);
    }
    this.#dial.paint(state, timeline);
    this.#charts.paint(timeline);
    this.#weights.paint(state);
    this.#form.paint(state);
    paintAlarms(state, timeline.alarms);
    paintRejections(follower.rejections);
  }

  #paintNotices(notices) {
    const elements = notices.map(({ tone, text }, index) => {
      const element = (this.#notices[index] ??= html("p"));
      element.className = `notice ${tone}`;
      // A warning's figures change with each state, so only the others are read out.
      element.role = tone === "warn" ? null : "status";
      write(element, text);
      return element;
    });
    arrange($("notices"), elements);
  }
}

function noticesOf({ absent, state, renewed, warnings }) {
  if (absent?.code === "not_found") {
    return state
      ? [{ tone: "bad", text: "This model was deleted. Below is its last state." }]
      : [{ tone: "", text: "There is no model of this name. It will appear if one is made." }];
  }
  if (absent?.code === "unauthorized") return [];
  if (absent) return [{ tone: "bad", text: sentence(absent.message) }];
  const notices = warnings.map((warning) => ({ tone: "warn", text: sentence(warning) }));
  if (renewed) {
    const text = "This is a new generation: the model was made again, or its store lost data.";
    notices.unshift({ tone: "", text });
  }
  if (state?.problem) {
    notices.unshift({ tone: "bad", text: `Learning has stopped. ${sentence(state.problem)}` });
  }
  return notices;
}

function factsOf({ settings, classes }) {
  const { rule, eta, anneal, bias, window, threshold } = settings;
  const positive = positiveClass(settings);
  return [
    `rule ${rule}`,
    eta && `η ${eta}${anneal ? ", annealed" : ""}`,
    !bias && "no bias",
    classes && counted(Object.keys(classes).length, "class", "classes"),
    positive && `positive “${plain(positive)}”`,
    threshold !== 0.5 && `threshold ${threshold}`,
    `window ${count(window)}`,
  ].filter(Boolean);
}

function driftOf(state) {
  const alarm = recentAlarm(state);
  if (alarm) return [`Drift at sample ${count(alarm.sample)}`, "alarm"];
  if (state.settings.drift_sensitivity === 0) return ["Drift detector off"];
  return state.drift.armed ? ["Watching for drift", "good"] : ["Drift detector warming up"];
}

function paintFigures(state, throughput) {
  const { rolling, total, majority, previous_label } = state.error;
  const baseline = rolling === null ? null : Math.min(majority ?? 1, previous_label ?? 1);
  write($("error"), percent(rolling));
  write($("error-note"), `best baseline ${percent(baseline)}`);
  write($("samples"), figure(state.samples));
  write($("samples-note"), total === null ? "none learned" : `${percent(total)} wrong in all`);
  write($("throughput"), throughput === null ? NOTHING : rate(throughput));
  for (const key of ["backlog", "pending", "rejected"]) write($(key), figure(state[key]));
  $("rejected").classList.toggle("warn", state.rejected > 0);
}

// Two digits, since the third would only flicker.
function rate(perSecond) {
  const rounded = Number(perSecond.toPrecision(2));
  if (rounded < 10) return String(Number(rounded.toFixed(1)));
  return rounded < 1e6 ? count(rounded) : compact(rounded);
}
