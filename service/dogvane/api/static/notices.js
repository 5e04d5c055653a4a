// The notices at the head of a model: what is wrong, and what to do about it.

import { restartInputsCommand } from "./commands.js";
import { $, arrange, html, rebuild } from "./dom.js";
import { count, counted, sentence } from "./format.js";
import { unseenUnstored } from "./status.js";

const MOST_INPUT_ALARMS = 3;
const elements = [];

export function paintNotices(follower) {
  const shown = noticesOf(follower).map(({ tone = "", text, command }, index) => {
    const element = (elements[index] ??= html("p"));
    element.className = `notice ${tone}`;
    // A warning's figures change with each state, so only the others are read out.
    element.role = tone === "warn" ? null : "status";
    rebuild(element, [text, command], () => (command ? [text, html("code", {}, command)] : [text]));
    return element;
  });
  arrange($("notices"), shown);
}

function noticesOf({ name, absent, state, renewed, warnings, inputs }) {
  if (absent?.code === "not_found") {
    return state
      ? [{ tone: "bad", text: "This model was deleted. Below is its last state." }]
      : [{ text: "There is no model of this name. It will appear if one is made." }];
  }
  if (absent?.code === "unauthorized") return [];
  if (absent) return [{ tone: "bad", text: sentence(absent.message) }];
  if (!state) return [];
  const unstored = counted(state.unstored, "prediction was", "predictions were");
  return [
    state.problem && { tone: "bad", text: `Learning has stopped. ${sentence(state.problem)}` },
    renewed && {
      text: "This is a new generation: the model was made again, or its store lost data.",
    },
    state.settings.paused &&
      !state.problem && {
        text: "Learning is paused. Predictions go on, and what arrives is kept until it resumes.",
      },
    inputs?.alarms.length && inputNotice(name, inputs.alarms),
    ...warnings.map((warning) => ({ tone: "warn", text: sentence(warning) })),
    unseenUnstored(state) && {
      tone: "warn",
      text: `${unstored} not stored, and will take no label.`,
    },
  ].filter(Boolean);
}

function inputNotice(name, alarms) {
  const lines = alarms.slice(0, MOST_INPUT_ALARMS).map(({ message }) => sentence(message));
  const more = alarms.length - lines.length;
  if (more) lines.push(`The table of inputs has ${count(more)} more.`);
  lines.push("If the feed was meant to change, accept it as usual: ");
  return { tone: "alarm", text: lines.join("\n"), command: restartInputsCommand(name) };
}
