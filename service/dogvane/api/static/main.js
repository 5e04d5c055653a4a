// Chooses what the page shows: the token form, the first steps, or the model in the address.

import { paintWelcome } from "./commands.js";
import { $, pill, write } from "./dom.js";
import { startDrawer } from "./drawer.js";
import { Follower } from "./follower.js";
import { sentence } from "./format.js";
import { addressOf, chosenName, isModelName, ModelList } from "./list.js";
import { ModelView } from "./model.js";
import { client, health, repeat, setToken } from "./server.js";

const PAINT_MS = 250;
const POLL_SECONDS = 1.5;
// The listing costs the server a read of each model, so a long one is asked for less often.
const POLL_SECONDS_PER_MODEL = 0.02;

const CONDITIONS = {
  connecting: { label: "Connecting" },
  locked: { label: "Locked" },
  ready: { label: "Live", tone: "good" },
  starting: { label: "Starting", tone: "warn", outage: "The server is starting." },
  unreachable: {
    label: "Reconnecting",
    tone: "bad",
    outage: "The server cannot be reached. The page will catch up when it is back.",
  },
  storeless: {
    label: "Store down",
    tone: "bad",
    outage:
      "The store is down. Nothing is learned until it is back; predictions use the last weights.",
  },
};

const list = new ModelList();
const view = new ModelView();
let condition = "connecting";
let refusal = null;
let locked = false;
let follower = null;
let running = new AbortController();

function connect() {
  running.abort();
  if (locked || document.hidden) return follower?.pause();
  const { signal } = (running = new AbortController());
  follow();
  repeat(signal, () => checkHealth(signal));
  repeat(signal, () => checkList(signal));
}

async function checkHealth(signal) {
  const found = await health();
  if (signal.aborted) return 0;
  condition = found;
  return POLL_SECONDS;
}

async function checkList(signal) {
  if (condition === "storeless" || condition === "unreachable") return POLL_SECONDS / 3;
  try {
    const found = await client.listing();
    if (signal.aborted) return 0;
    list.take(found);
    refusal = null;
    follow();
    if (follower?.absent && list.readable(follower.name)) follower.restart();
  } catch (error) {
    if (signal.aborted) return 0;
    if (error.status === 401) lock(client.token ? "The server does not accept that token." : "");
    else refusal = error.status === 403 ? sentence(error.message) : null;
  }
  paint();
  return Math.max(POLL_SECONDS, list.size * POLL_SECONDS_PER_MODEL);
}

function follow() {
  if (!chosenName() && list.size) history.replaceState(history.state, "", addressOf(list.first));
  const name = chosenName();
  if (name !== follower?.name) {
    follower?.pause();
    if (follower) scrollTo(0, 0);
    follower = name ? new Follower(name, paint) : null;
  }
  if (!locked && !document.hidden) follower?.resume();
}

function lock(reason) {
  locked = true;
  connect();
  follower = null;
  setToken(undefined);
  write($("login-error"), reason);
  paint();
  $("token").focus();
}

function paint() {
  const { label, tone, outage = refusal } = CONDITIONS[locked ? "locked" : condition];
  // Nothing may look healthy beside a model that is not.
  const halted = follower?.state?.problem || follower?.absent?.code === "broken_model";
  if (refusal && condition === "ready" && !locked) pill($("connection"), "Refused", "bad");
  else if (condition === "ready" && halted) pill($("connection"), "Connected");
  else pill($("connection"), label, tone);
  $("outage").hidden = locked || !outage;
  write($("outage"), outage ?? "");
  $("forget").hidden = !client.token;
  $("login").hidden = !locked;
  $("models").hidden = $("drawer").hidden = locked || !list.size;
  $("welcome").hidden = locked || !list.loaded || list.size > 0 || Boolean(follower?.state);
  $("model").hidden = locked || !follower || (!follower.absent && !$("welcome").hidden);
  if (!$("welcome").hidden)
    paintWelcome(isModelName(follower?.name ?? "") ? follower.name : "first");
  if (!$("model").hidden) view.paint(follower, condition === "ready");
  list.paint(follower);
  const title = $("model").hidden ? "dogvane" : `${follower.name} · dogvane`;
  if (document.title !== title) document.title = title;
}

$("login-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = $("token").value.trim();
  $("token").value = "";
  if (!/^[ -~]+$/.test(token)) return lock("A token is one line of ASCII characters.");
  setToken(token);
  locked = false;
  connect();
});
$("forget").addEventListener("click", () => {
  setToken(undefined);
  location.reload();
});
addEventListener("hashchange", () => {
  follow();
  paint();
});
document.addEventListener("visibilitychange", connect);
setInterval(() => document.hidden || paint(), PAINT_MS);
startDrawer();
connect();
