// Asking the server: with its key if it wants one, and with a word to the user if it falls silent.

import { byId, kept } from "./dom.js";

const CHECK_EVERY = 2000; // milliseconds, while a request waits
const SILENT_AFTER = 4000;
const GIVE_UP_AFTER = 60000;
const NO_ANSWER = "The server does not answer. Is it still running?";

// A failure that is no fault of one model or input, and so is told once.
export class ServerProblem extends Error {}

export function complain(text) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

let key = kept.get("key");
let keyEntered; // a promise, while the page asks for the key

function askForKey(wasWrong) {
  keyEntered ??= new Promise((resolve) => {
    byId("key-question").textContent = wasWrong ? "That key was not accepted. API key" : "This server needs its API key";
    byId("locked").hidden = false;
    byId("key").focus();
    byId("key-form").onsubmit = (event) => {
      event.preventDefault();
      key = byId("key").value.trim();
      kept.set("key", key);
      byId("key").value = "";
      byId("locked").hidden = true;
      keyEntered = undefined;
      resolve();
    };
  });
  return keyEntered;
}

// A header holds bytes, so the key goes as those of its UTF-8.
const keyHeader = () => (key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {});

async function send(route, body, signal) {
  const sentKey = key;
  const request = body
    ? { method: "POST", headers: { ...keyHeader(), "Content-Type": "application/json" }, body: JSON.stringify(body) }
    : { headers: keyHeader() };
  const response = await fetch(route, { ...request, signal });
  if (response.status === 401) {
    if (key === sentKey) await askForKey(Boolean(key));
    return send(route, body, signal);
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `the server answered ${response.status}.` }));
  throw new (response.status === 422 ? Error : ServerProblem)(detail);
}

// Slow work is no failure, so there is no time limit. Instead /health is asked, which a busy server answers.
async function watched(signal, work) {
  const silence = new AbortController();
  let isOver = false;
  let isSilent = false;
  let heardAt = Date.now();
  let timer;

  async function check() {
    const isHeard = await fetch("health", { signal: AbortSignal.timeout(SILENT_AFTER) }).then(() => true, () => false);
    if (isOver) return;
    if (isHeard) heardAt = Date.now();
    if (isSilent === isHeard) complain(isHeard ? "" : `${NO_ANSWER} Still waiting.`);
    isSilent = !isHeard;
    if (Date.now() - heardAt > GIVE_UP_AFTER) silence.abort();
    else timer = setTimeout(check, CHECK_EVERY);
  }

  timer = setTimeout(check, CHECK_EVERY);
  try {
    return await work(AbortSignal.any([silence.signal, signal ?? []].flat()));
  } catch (error) {
    throw silence.signal.aborted || error instanceof TypeError ? new ServerProblem(NO_ANSWER) : error;
  } finally {
    isOver = true;
    clearTimeout(timer);
    if (isSilent) complain("");
  }
}

export const ask = (route, body, signal) => watched(signal, async (own) => (await send(route, body, own)).json());

// For an answer in JSON Lines. `onLine` gets each, and the last is returned.
export function askForLines(route, body, signal, onLine) {
  return watched(signal, async (own) => {
    const reader = (await send(route, body, own)).body.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, last] = [""];
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = piece.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) onLine((last = JSON.parse(line)));
    }
    return last;
  });
}

// The server's message as a sentence, without its number for the input.
export function plainly(message) {
  const cause = message.replace(/^(input \d+|[\w ]+, (item|picture)s? [\d, ]+(and [\d,]+ more)?): /, "");
  return cause.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}
