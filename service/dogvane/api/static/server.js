// The server that this page came from, and the token for it.

import { Client } from "./dogvane.js";
import { base, Store } from "./storage.js";

const tokens = new Store("sessionStorage", "token");
const TIMEOUT_SECONDS = 10;

// The page asks again by itself, and says meanwhile what is wrong.
export const client = new Client(base.href, {
  token: tokens.get(""),
  retrySeconds: 0,
  connectSeconds: Infinity,
  timeoutSeconds: TIMEOUT_SECONDS,
});

export function setToken(token) {
  client.token = token;
  tokens.set("", token);
}

// "ready", "starting", "storeless" or "unreachable".
export async function health() {
  try {
    const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 500);
    const { status, store } = await (await fetch(new URL("readyz", base), { signal })).json();
    if (status === "ready") return store === "up" ? "ready" : "storeless";
    return status === "starting" ? status : "unreachable";
  } catch {
    return "unreachable";
  }
}

// Runs `job`, then waits for as many seconds as it gives, until `signal` aborts.
export async function repeat(signal, job) {
  while (!signal.aborted) {
    const seconds = await job();
    await new Promise((wake) => setTimeout(wake, 1000 * seconds));
  }
}
