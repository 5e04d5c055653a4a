// One model: its heading, and which of the cards it has.

import { Charts } from "./charts.js";
import { paintUnfed } from "./commands.js";
import { Curves } from "./curves.js";
import { Dial } from "./dial.js";
import { $, html, pill, rebuild, write } from "./dom.js";
import { Figures } from "./figures.js";
import { count, counted, duration, labelName, plain } from "./format.js";
import { paintInputs } from "./inputs.js";
import { paintLabels, paintWaiting } from "./labels.js";
import { paintAlarms, paintRejections } from "./logs.js";
import { Lookup } from "./lookup.js";
import { paintNotices } from "./notices.js";
import { PredictionForm } from "./predict.js";
import {
  concernOf,
  hasRareClass,
  hasThreshold,
  markSeen,
  positiveClass,
  unseenAlarm,
  unseenUnstored,
} from "./status.js";
import { Thresholds } from "./thresholds.js";
import { Weights } from "./weights.js";

export class ModelView {
  #figures = new Figures();
  #dial = new Dial();
  #charts = new Charts();
  #weights = new Weights();
  #curves = new Curves();
  #form = new PredictionForm();
  #thresholds = new Thresholds();
  #lookup = new Lookup();
  #state;
  #timeline;
  #alarms = 0;
  #rare = false;

  constructor() {
    $("seen").addEventListener("click", () => {
      markSeen(this.#state);
      $("name").focus();
    });
  }

  paint(follower, connected) {
    const { name, state, timeline, absent, inputs, weights } = follower;
    const live = connected && !absent;
    write($("name"), plain(name));
    paintNotices(follower);
    rebuild($("facts"), state ? factsOf(state) : [], (facts) =>
      facts.map((fact) => html("li", {}, fact)),
    );
    $("cards").hidden = $("drift").hidden = !state;
    $("seen").hidden = !state || !(unseenAlarm(state) || unseenUnstored(state));
    paintFirstSteps(follower);
    if (!state) return;
    this.#state = state;

    if (timeline !== this.#timeline) {
      [this.#timeline, this.#alarms, this.#rare] = [timeline, state.drift.alarms, false];
      for (const card of [this.#weights, this.#curves, this.#thresholds, this.#lookup])
        card.reset();
      this.#form.reset(name);
    }
    if (state.drift.alarms > this.#alarms) {
      this.#alarms = state.drift.alarms;
      write($("announcer"), `Drift alarm ${this.#alarms} on ${name}.`);
    }
    this.#rare = hasRareClass(state, this.#rare);
    $("cards").classList.toggle("stale", !live || Boolean(state.problem));
    $("cards").classList.toggle("rare", this.#rare);
    pill($("drift"), ...healthOf(state, live));
    this.#figures.paint(state, live ? follower.throughput : null, this.#rare);
    $("ranking").hidden = !this.#rare || !state.samples;
    $("direction").hidden = $("history").hidden = !state.samples;
    write($("ranking-note"), rankingNoteOf(state));
    this.#paintCases(state, live && !state.problem);
    this.#dial.paint(state, timeline);
    this.#charts.paint(timeline);
    const chosen = this.#weights.paint(state);
    const { curves } = (chosen === undefined ? weights : weights?.classes?.[chosen]) ?? {};
    this.#curves.paint(
      curves,
      state.settings,
      labelName(chosen ?? positiveClass(state.settings) ?? 1),
    );
    paintInputs(inputs);
    this.#form.paint(state);
    paintAlarms(state, timeline.alarms);
    paintRejections(follower.rejections);
  }

  #paintCases(state, live) {
    const some = hasCases(state);
    $("labels").hidden = !some;
    $("lookup").hidden = !some && !state.settings.entities?.length;
    $("thresholds").hidden = !some || !hasThreshold(state.settings);
    paintLabels(state);
    this.#lookup.paint(state);
    if ($("thresholds").hidden) $("calibration").hidden = true;
    else this.#thresholds.paint(state, live);
  }
}

function hasCases({ pending, labels: { kept, last_at, defaulted, dropped } }) {
  return Boolean(pending || kept || last_at || defaulted || dropped);
}

function paintFirstSteps({ state, absent, inputs }) {
  const empty = state?.samples === 0 && !absent && !state.problem;
  $("waiting").hidden = !empty || !hasCases(state);
  $("unfed").hidden = !empty || hasCases(state);
  if (!$("waiting").hidden) paintWaiting(state);
  if (!$("unfed").hidden) paintUnfed(state, inputs?.predictions > 0);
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

function rankingNoteOf(state) {
  const { default_label, label_order, label_ttl_seconds, threshold } = state.settings;
  const lagging = hasCases(state) && default_label != null && label_order === "prediction";
  return [
    "Guessing would give an average precision equal to the base rate.",
    "The other lines are smoothed over about 100 positives.",
    `They judge each row by the threshold that it was scored under; it is now ${threshold}.`,
    lagging &&
      `A case counts once it is closed, so all lag by about ${duration(label_ttl_seconds)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function healthOf(state, live) {
  if (state.problem) return ["Stopped", "bad"];
  const alarm = unseenAlarm(state);
  if (alarm) return [`Drift at sample ${count(alarm.sample)}`, "alarm"];
  if (!live) return ["Last known state"];
  if (state.settings.paused) return ["Paused", "warn"];
  const concern = concernOf(state);
  if (concern) return ["Needs attention", concern.tone];
  if (state.settings.drift_sensitivity === 0) return ["Drift detector off"];
  return state.drift.armed ? ["Watching for drift", "good"] : ["Drift detector warming up"];
}
