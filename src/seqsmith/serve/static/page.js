// Sends what a person types or drops to the chosen models, and sets their answers side by side.

import { element, showView } from "./views.js";

const byId = (id) => document.getElementById(id);
const FILE_KINDS = ["picture", "video"];
const HINTS = { story: "End a story with its question.", frames: "Write frames as 3 7 | 3 8." };
const OPEN_VIEWS = 2;
let catalogue;
let pictureUrl;

async function ask(route, body) {
  const sending = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, sending).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function complain(text) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

function outputText({ input }, output) {
  if (typeof output === "string") return output;
  if (input === "frames") return output.map((frame) => frame.join(" ")).join(" | ");
  if (input === "video") return output.map((event) => event.sentence).join("\n");
  if (Array.isArray(output[0])) return output.map(([word, tag]) => (tag === "O" ? word : `${word}/${tag}`)).join(" ");
  return output.join(", ");
}

async function fill(card, model, input) {
  const say = (className, text) => card.append(element("p", { className, dir: "auto" }, text));
  try {
    const { outputs, warnings } = await ask("predict", { model: model.name, inputs: [input] });
    const text = outputText(model, outputs[0]);
    say(text ? "output" : "output muted", text || "(nothing)");
    for (const warning of warnings) say("warning", warning.replace(/^[\w ]+, \w+ 1: /, "Note: "));
    if (model.inspectable) {
      const { views } = await ask("inspect", { model: model.name, input });
      card.append(...Object.values(views).map((view, at) => showView(view, at < OPEN_VIEWS, pictureUrl)));
    }
  } catch (error) {
    say("problem", error.message);
  }
  card.setAttribute("aria-busy", false);
}

// Each run has cards of its own, so a late answer to an earlier one goes nowhere.
function run(takes, input, what) {
  const models = catalogue.models.filter((model) => model.box.checked && takes(model.input));
  complain(models.length ? "" : `No chosen model takes ${what}.`);
  byId("results").replaceChildren(...models.map((model) => {
    const heading = element("h2", {}, element("bdi", {}, model.name), element("small", {}, model.task));
    const card = element("section", { ariaBusy: "true" }, heading);
    fill(card, model, input);
    return card;
  }));
}

function runText(event) {
  event.preventDefault();
  const text = byId("text").value;
  if (text.trim()) run((kind) => !FILE_KINDS.includes(kind), text, "text");
  else complain("Type some text first.");
}

function runFile(file) {
  if (!file) return;
  const most = 0.75 * catalogue.limits.body_bytes - 1000; // Base64 takes a third more
  if (file.size > most) return complain(`The file is over this server's limit of ${(most / 2 ** 20).toFixed(1)} MiB.`);
  const served = FILE_KINDS.filter((kind) => catalogue.models.some((model) => model.input === kind));
  const kind = served.length === 1 ? served[0] : file.type.startsWith("image/") ? "picture" : "video";
  const reader = new FileReader();
  reader.onerror = () => complain("The file cannot be read.");
  reader.onload = () => {
    URL.revokeObjectURL(pictureUrl);
    pictureUrl = URL.createObjectURL(file);
    byId("preview").hidden = true;
    if (kind === "picture") byId("preview").src = pictureUrl;
    run((own) => own === kind, reader.result.slice(reader.result.indexOf(",") + 1), `a ${kind}`);
  };
  reader.readAsDataURL(file);
}

function acceptText(kinds) {
  byId("typing").hidden = false;
  byId("hint").textContent = ["Enter runs; Shift+Enter starts a new line.", ...kinds.map((kind) => HINTS[kind] ?? "")].join(" ");
  byId("form").onsubmit = runText;
  byId("text").onkeydown = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing ? runText(event) : true;
  byId("text").focus();
}

function acceptFiles(kinds) {
  byId("drop").hidden = false;
  byId("drop-text").textContent = `Drop a ${kinds.join(" or a ")} here, or choose one`;
  byId("preview").onload = ({ target }) => { target.hidden = false; };
  byId("file").onchange = ({ target }) => {
    runFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name === "drop") runFile(event.dataTransfer.files[0]);
    });
  }
}

try {
  catalogue = await ask("models");
  for (const model of catalogue.models) {
    model.box = element("input", { type: "checkbox", checked: true });
    byId("models").append(element("label", {}, model.box, element("bdi", {}, model.name)));
  }
  byId("models").hidden = catalogue.models.length < 2;
  const kinds = [...new Set(catalogue.models.map((model) => model.input))];
  const [files, texts] = [true, false].map((isFile) => kinds.filter((kind) => FILE_KINDS.includes(kind) === isFile));
  if (texts.length) acceptText(texts);
  if (files.length) acceptFiles(files);
} catch (error) {
  complain(error.message);
}
