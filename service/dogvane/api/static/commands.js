// The curl lines that get a user started, and the block that shows one.

import { html, rebuild, write } from "./dom.js";
import { spelledOut } from "./format.js";
import { client } from "./server.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// A terminal would act on a control character that was pasted into it.
const json = (value) => spelledOut(JSON.stringify(value));

function curl(path, ...options) {
  const url = `${client.url}/v1/models/${path}`;
  const token = client.token ? ['-H "Authorization: Bearer $DOGVANE_TOKEN"'] : [];
  const target = /^[\w:/.-]+$/.test(url) ? url : `-g ${quoted(url)}`;
  return [`curl ${target}`, ...token, ...options].join(" \\\n  ");
}

// It makes the model first, since a server may refuse to do so for samples alone.
export function createCommand(name = "first") {
  const samples = [
    { features: { x: 1.2, y: 0.4 }, label: 1 },
    { features: { x: -0.9, y: 0.1 }, label: 0 },
  ];
  const body = `[${samples.map(json).join(",\n       ")}]`;
  const create = curl(name).replace("curl", "curl -X PUT");
  return `${create}\n${curl(`${name}/samples`, `-d ${quoted(body)}`)}`;
}

// A sample that suits the model's settings.
export function sampleCommand({ name, settings }) {
  const { classes, feature_names, initial_weights, reference, types = {} } = settings;
  const examples = { number: 0.5, category: "a", text: "a few words of text" };
  const declared = feature_names ?? Object.keys(types);
  const width = (initial_weights ?? reference)?.length;
  const named = declared.map((feature) => [feature, examples[types[feature]] ?? examples.number]);
  let features = Object.fromEntries(named);
  if (!named.length) features = width ? Array(width).fill(0.5) : { x: 1.2, y: 0.4 };
  const label = classes === "open" ? "a" : (classes?.at(-1) ?? 1);
  return curl(`${name}/samples`, `-d ${quoted(json({ features, label }))}`);
}

export function commandBlock(element, command) {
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
