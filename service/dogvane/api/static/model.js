// One model: its heading, notices and figures, and the cards below them.

import { Charts } from "./charts.js";
import { paintUnfed } from "./commands.js";
import { Curves } from "./curves.js";
import { Dial } from "./dial.js";
import { $, arrange, html, pill, rebuild, write } from "./dom.js";
import {
  compact,
  count,
  counted,
  degrees,
  duration,
  figure,
  NOTHING,
  percent,
  plain,
  sentence,
} from "./format.js";
import { paintInputs } from "./inputs.js";
import { paintAlarms, paintRejections } from "./logs.js";
import { PredictionForm } from "./predict.js";
import { markSeen, positiveClass, unseenAlarm, unseenLosses } from "./standing.js";
import { Weights } from "./weights.js";

const METRICS = {
  average_precision: "Avg. precision",
  auc: "AUC",
  log_loss: "Log-loss",
  precision: "Precision",
  recall: "Recall",
  f1: "F1",
};

export class ModelView {
  #dial = new Dial();
  #charts = new Charts();
  #weights = new Weights();
  #curves = new Curves();
  #form = new PredictionForm();
  #notices = [];
  #metrics = new Map();
  #state;
  #timeline;
  #alarms = 0;

  constructor() {
    $("seen").addEventListener("click", () => {
      markSeen(this.#state);
      $("name").focus();
    });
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
    $("seen").hidden = !state || !(unseenAlarm(state) || unseenLosses(state));
    if (!state) return;
    this.#state = state;

    if (timeline !== this.#timeline) {
      this.#timeline = timeline;
      this.#alarms = state.drift.alarms;
      this.#weights.reset();
      this.#curves.reset();
      this.#form.reset(name);
    }
    if (state.drift.alarms > this.#alarms) {
      this.#alarms = state.drift.alarms;
      write($("announcer"), `Drift alarm ${this.#alarms} on ${name}.`);
    }
    if (!$("unfed").hidden) paintUnfed(state);
    $("cards").classList.toggle("stale", !live || Boolean(state.problem));
    pill($("drift"), ...driftOf(state, live));
    paintFigures(state, live ? follower.throughput : null);
    for (const [key, element] of this.#metrics) {
      write(element, state.metrics[key]?.toFixed(3) ?? NOTHING);
    }
    this.#dial.paint(state, timeline);
    this.#charts.paint(timeline);
    const chosen = this.#weights.paint(state);
    const { weights } = follower;
    this.#curves.paint((chosen === undefined ? weights : weights?.classes?.[chosen])?.curves);
    paintInputs(name, follower.inputs);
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

function noticesOf({ absent, state, renewed, warnings, inputs }) {
  if (absent?.code === "not_found") {
    return state
      ? [{ tone: "bad", text: "This model was deleted. Below is its last state." }]
      : [{ tone: "", text: "There is no model of this name. It will appear if one is made." }];
  }
  if (absent?.code === "unauthorized") return [];
  if (absent) return [{ tone: "bad", text: sentence(absent.message) }];
  const notices = warnings.map((warning) => ({ tone: "warn", text: sentence(warning) }));
  if (state && unseenLosses(state)) {
    const lost = counted(state.unstored, "prediction was", "predictions were");
    notices.push({ tone: "warn", text: `${lost} not stored, and will take no label.` });
  }
  for (const { message } of inputs?.alarms ?? []) {
    notices.unshift({ tone: "alarm", text: sentence(message) });
  }
  if (state?.settings.paused && !state.problem) {
    const text =
      "Learning is paused. Predictions go on, and what arrives is kept until it resumes.";
    notices.unshift({ tone: "", text });
  }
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
    settings.default_label != null && defaultLabelOf(settings),
    settings.pace === "steady" && "steady pace",
    settings.ignore?.length && `ignores ${counted(settings.ignore.length, "feature")}`,
    threshold !== 0.5 && `threshold ${threshold}`,
    `window ${count(window)}`,
  ].filter(Boolean);
}

const defaultLabelOf = ({ default_label, label_ttl_seconds }) =>
  `“${plain(default_label)}” if unlabelled after ${duration(label_ttl_seconds)}`;

function driftOf(state, live) {
  if (state.problem) return ["Stopped", "bad"];
  const alarm = unseenAlarm(state);
  if (alarm) return [`Drift at sample ${count(alarm.sample)}`, "alarm"];
  if (!live) return ["Last known state"];
  if (state.settings.paused) return ["Paused", "warn"];
  if (state.settings.drift_sensitivity === 0) return ["Drift detector off"];
  return state.drift.armed ? ["Watching for drift", "good"] : ["Drift detector warming up"];
}

function paintFigures(state, throughput) {
  const { rolling, total, majority, previous_label } = state.error;
  const baseline = rolling === null ? null : Math.min(majority ?? 1, previous_label ?? 1);
  const unmeasured = state.score_angle == null;
  write($("score-angle"), degrees(state.score_angle, 0));
  write($("score-angle-note"), unmeasured ? "not measured yet" : "from the reference");
  write($("error"), percent(rolling));
  write($("error-note"), `best baseline ${percent(baseline)}`);
  write($("samples"), figure(state.samples));
  write($("samples-note"), total === null ? "none learned" : `${percent(total)} wrong in all`);
  write($("throughput"), throughput === null ? NOTHING : rate(throughput));
  for (const key of ["backlog", "pending", "rejected"]) write($(key), figure(state[key]));
  const held = `${figure(state.held)} ${state.held === 1 ? "label" : "labels"} held`;
  write($("pending-note"), state.held ? held : "awaiting a label");
}

// Two digits, since the third would only flicker.
function rate(perSecond) {
  const rounded = Number(perSecond.toPrecision(2));
  if (rounded < 10) return String(Number(rounded.toFixed(1)));
  return rounded < 1e6 ? count(rounded) : compact(rounded);
}
