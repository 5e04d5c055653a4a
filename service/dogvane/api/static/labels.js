// How fresh a model's labels are, and what has become of its cases.

import { $, facts, rebuild, write } from "./dom.js";
import { ago, count, counted, duration, figure, moment, NOTHING, plain } from "./format.js";

export function paintLabels(state) {
  const { labels, pending, held } = state;
  const delay = labels.median_delay_seconds;
  const hasOutcomes = labels.last_at || labels.defaulted;
  write($("labels-flag"), labels.silent ? "silent" : "");
  rebuild(
    $("freshness"),
    [
      ["Last label", ago(labels.last_at) ?? "none yet"],
      ["Complete through", (hasOutcomes && moment(labels.complete_through)) || NOTHING],
      ["Usual delay", delay === null ? NOTHING : duration(delay)],
      ["Last refit", ago(labels.refitted_at) ?? "none yet"],
    ],
    facts,
  );
  const counts = [
    ["Open", pending, "No label yet, within the deadline"],
    ["Held", held, "Labelled, behind an open case"],
    ["Defaulted", labels.defaulted, "Took the default at the deadline"],
    ["Corrected", labels.corrected, "A label or a default was replaced"],
    ["Void", labels.void, "The outcome can never be known"],
    ["Dropped", labels.dropped, "Past the deadline, with no default"],
  ];
  rebuild(
    $("case-counts"),
    counts.map(([name, number, meaning]) => [name, figure(number), meaning]),
    facts,
  );
  write($("labels-note"), `${counted(labels.kept, "case is", "cases are")} kept.`);
}

// For a model that has cases, but has yet to learn one.
export function paintWaiting({ pending, held, labels, settings }) {
  const { default_label: fallback, label_ttl_seconds: deadline } = settings;
  const title = labels.last_at ? "the first cases to close" : "the first label";
  write($("waiting-title"), `Waiting for ${title}`);
  const sentences = [
    `${counted(pending, "case is", "cases are")} open.`,
    held &&
      `${counted(held, "label has", "labels have")} come, and will be counted once all earlier cases are closed.`,
    labels.dropped && `${count(labels.dropped)} passed the deadline with no label.`,
    fallback != null &&
      `A case with no label after ${duration(deadline)} counts as “${plain(fallback)}”.`,
    settings.void_flagged && "A flagged one is void instead.",
    "Until cases close, there is nothing to judge the model by.",
  ];
  write($("waiting-text"), sentences.filter(Boolean).join(" "));
}
