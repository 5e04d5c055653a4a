// The commands that the page offers for a terminal.

import { $, html, rebuild, write } from "./dom.js";
import { spelledOut } from "./format.js";
import { client } from "./server.js";

const isBare = (text) => /^[\w:/.-]+$/.test(text);
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// A terminal would act on a control character that was pasted into it.
const json = (value) => spelledOut(JSON.stringify(value));

export function paintWelcome(name) {
  commandBlock($("welcome-command"), createCommand(name));
  commandBlock($("welcome-feed"), feedCommand("NAME"));
  $("welcome-token").hidden = !client.token;
}

// A model that is in use, or that is set up for real events, must not be taught a made-up one.
export function paintUnfed(state, inUse) {
  const { default_label, entities } = state.settings;
  $("unfed-sample").hidden = inUse || default_label != null || Boolean(entities?.length);
  $("unfed-real").hidden = !$("unfed-sample").hidden;
  commandBlock($("unfed-command"), sampleCommand(state));
  commandBlock($("unfed-feed"), feedCommand(state.name));
  $("unfed-token").hidden = !client.token;
}

function curl(path, ...options) {
  const url = `${client.url}/v1/models/${path}`;
  const token = client.token ? ['-H "Authorization: Bearer $DOGVANE_TOKEN"'] : [];
  const target = isBare(url) ? url : `-g ${quoted(url)}`;
  return [`curl ${target}`, ...token, ...options].join(" \\\n  ");
}

// Enough samples to see the error fall. The model is made first, since a server may refuse to do
// so for samples alone.
function createCommand(name) {
  const payments = `awk 'BEGIN {
  print "amount,shop,label"
  for (n = 0; n < 20000; n++) {
    amount = int(500 * rand()); shop = int(400 * rand())
    risk = amount + 400 * (shop % 2) + 100 * rand()
    print amount ",shop-" shop "," (risk > 500)
  }
}'`;
  const create = curl(name).replace("curl", "curl -X PUT");
  const send = curl(`${name}/samples`, "-H 'Content-Type: text/csv' --data-binary @-");
  return `${create}\n${payments} | ${send}`;
}

function dogvane(words) {
  const token = client.token ? ' --token "$DOGVANE_TOKEN"' : "";
  return `dogvane ${words} --url ${isBare(client.url) ? client.url : quoted(client.url)}${token}`;
}

const feedCommand = (name) => dogvane(`feed ${name} FILE.csv`);
export const restartInputsCommand = (name) => dogvane(`inputs ${name} --restart`);

// A sample that suits the model's settings.
function sampleCommand({ name, settings }) {
  const { classes, feature_names, initial_weights, reference, types = {} } = settings;
  const examples = {
    number: 0.5,
    category: "a",
    text: "a few words of text",
    time: "2024-03-01T22:15",
  };
  const declared = feature_names ?? Object.keys(types);
  const width = (initial_weights ?? reference)?.length;
  const named = declared.map((feature) => [feature, examples[types[feature]] ?? examples.number]);
  let features = Object.fromEntries(named);
  if (!named.length) features = width ? Array(width).fill(0.5) : { x: 1.2, y: 0.4 };
  const label = classes === "open" ? "a" : (classes?.at(-1) ?? 1);
  return curl(`${name}/samples`, `-d ${quoted(json({ features, label }))}`);
}

function commandBlock(element, command) {
  element.className = "command";
  rebuild(element, command, () => {
    const text = html("pre", { tabindex: 0 }, command);
    const button = html("button", { "aria-live": "polite" }, "Copy");
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(command);
        write(button, "Copied");
      } catch {
        // Only a secure context has a clipboard.
        getSelection().selectAllChildren(text);
        write(button, "Selected");
      }
      setTimeout(() => write(button, "Copy"), 2000);
    });
    return [text, button];
  });
}
