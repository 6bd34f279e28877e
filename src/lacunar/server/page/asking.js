// Asking the server, and showing that an answer is awaited or has failed.

import { byId, kept } from "./dom.js";

const PATIENCE = 30; // Seconds.

export const session = { token: kept.get("token") ?? "", onRefused() {}, onUnanswered() {} };

/** A failed request. It has a `status` only if the refusal is the server's own. */
class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** An id above 2^53 would lose digits as a number. */
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
    ? context.source
    : value;

export async function ask(path, body) {
  const headers = session.token ? { Authorization: `Bearer ${session.token}` } : {};
  const post = body && { method: "POST", body: JSON.stringify(body) };
  if (post) headers["Content-Type"] = "application/json";
  let response, text, reply;
  try {
    response = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE * 1000), ...post });
    text = await response.text();
  } catch (error) {
    const late = `The server gave no answer in ${PATIENCE} seconds.`;
    throw new Failure(error.name === "TimeoutError" ? late : "The server does not answer.");
  }
  try {
    reply = JSON.parse(text, exactly);
  } catch {}
  if (response.ok && reply) return reply;
  if (typeof reply?.error === "string") throw new Failure(reply.error, response.status);
  throw new Failure(
    `Something in front of the server, such as a proxy, answered in its place ` +
      `(HTTP ${response.status}). The server may be stopped or restarting.`,
  );
}

const waiting = new Set();
const failures = new Map(); // From a task to its message, until that very task succeeds.

function showState() {
  const message = [...new Set(failures.values())].join(" ");
  byId("waiting").hidden = !waiting.size;
  if (!message && document.activeElement === byId("retry")) byId("heading").focus();
  byId("trouble").hidden = !message;
  if (byId("problem").textContent !== message) byId("problem").textContent = message;
}

export const retryAll = () => Promise.all([...failures.keys()].map((run) => run()));

/**
 * Make an action that calls `load` and then `draw`, or `fail`, unless a later call overtook it.
 * `busy` is marked meanwhile. While it `isQuiet`, it shows no waiting.
 */
export function task({ load, draw, fail, busy, isQuiet }) {
  let turn = 0;
  return async function run(...given) {
    const mine = ++turn;
    if (!isQuiet?.()) waiting.add(run);
    busy?.setAttribute("aria-busy", true);
    showState();
    let data, error;
    try {
      data = await load(...given);
    } catch (thrown) {
      error = thrown;
    }
    if (mine !== turn) return;
    waiting.delete(run);
    failures.delete(run);
    busy?.removeAttribute("aria-busy");
    if (error && error.status !== 401) failures.set(run, error.message);
    showState();
    if (!error) return draw(data);
    fail?.(error);
    if (error.status === 401) session.onRefused();
    if (!error.status) session.onUnanswered();
  };
}
