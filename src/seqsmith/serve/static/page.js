// The form. It sends what a person types or drops to the chosen models, and gives each a card.

import { fillCard } from "./answers.js";
import { translateDocument } from "./documents.js";
import { byId, element, isolated, kept, say } from "./dom.js";
import { inBase64, inputsOf, lengthProblem } from "./inputs.js";
import { ServerProblem, ask, complain, plainly } from "./server.js";

const FILE_KINDS = ["picture", "video"];
const HINTS = { story: "Write a story, and end it with the question.", frames: "Write frames as 3 7 | 3 8." };
const STATING_LANGUAGE = /\.(x?html?|xli?f|xliff|pot?)$/i; // formats in which the language is written
const phone = matchMedia("(pointer: coarse), (max-width: 600px)"); // whose keyboard has no Shift+Enter
let catalogue;
let running = new AbortController();

const chosen = (test) => catalogue.models.filter((model) => model.box.checked && test(model));
const takesText = (model) => !FILE_KINDS.includes(model.input);

function showStatus(text, isWorking = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("working", isWorking);
  byId("stop").hidden = !isWorking;
}

// Ends the last run, whose answers would be taken for those of the next.
function clear(problem = "") {
  running.abort();
  running = new AbortController();
  byId("results").replaceChildren();
  byId("preview").hidden = byId("languages").hidden = true;
  showStatus("");
  complain(problem);
}

// `work(card, model, signal)` fills a model's card.
async function run(models, what, work) {
  clear(models.length ? "" : `No chosen model takes ${what}.`);
  if (!models.length) return;
  const own = running;
  showStatus("Working…", true);
  const succeeded = await Promise.all(models.map(async (model) => {
    const heading = element("h2", {}, isolated(model.name), element("small", {}, model.task));
    const card = element("section", { ariaBusy: "true" }, heading);
    byId("results").append(card);
    try {
      await work(card, model, own.signal);
      return true;
    } catch (error) {
      if (error instanceof ServerProblem) complain(plainly(error.message));
      else if (!own.signal.aborted) card.append(Object.assign(say("problem", plainly(error.message)), { role: "alert" }));
      if (card.children.length === 1) card.remove();
      return false;
    } finally {
      card.ariaBusy = "false";
    }
  }));
  if (own !== running) return;
  showStatus(succeeded.every(Boolean) ? "Done." : own.signal.aborted ? "Stopped." : "");
  const isOutOfSight = byId("results").getBoundingClientRect().top > innerHeight - 150;
  if (isOutOfSight && byId("problem").hidden) byId("progress").scrollIntoView();
}

function runText(event) {
  event.preventDefault();
  const { limits } = catalogue;
  const [text, models] = [byId("text").value, chosen(takesText)];
  const inputs = (model) => inputsOf(text, byId("unit").value, model);
  const tooLong = models.map((model) => lengthProblem(inputs(model), limits.characters)).find(Boolean);
  if (!text.trim()) clear("Type some text first.");
  else if (tooLong) clear(tooLong);
  else run(models, "text", (card, model, signal) => fillCard(card, model, inputs(model), { limits, signal }));
}

async function runFile(file) {
  const { limits } = catalogue;
  const most = 0.75 * limits.body_bytes - 1000; // Base64 takes a third more
  if (file.size > most) return clear(`The file is over this server's limit of ${(most / 2 ** 20).toFixed(1)} MiB.`);
  const extension = file.name.split(".").pop().toLowerCase();
  const translators = chosen((model) => model.documents.includes(extension));
  const served = FILE_KINDS.filter((kind) => chosen((model) => model.input === kind).length);
  if (translators.length || !served.length) {
    const translate = () => {
      const language = (STATING_LANGUAGE.test(file.name) && byId("language").value.trim()) || null;
      run(translators, `a file such as “${file.name}”`, (card, model, signal) => translateDocument(card, model, file, language, signal));
      byId("languages").hidden = !(translators.length && STATING_LANGUAGE.test(file.name));
    };
    byId("language").onchange = translate;
    return translate();
  }
  const kind = served.length === 1 ? served[0] : file.type.startsWith("image/") ? "picture" : "video";
  const content = inBase64(file);
  URL.revokeObjectURL(byId("preview").src);
  const pictureUrl = kind === "picture" ? (byId("preview").src = URL.createObjectURL(file)) : undefined;
  return run(chosen((model) => model.input === kind), `a ${kind}`, async (card, model, signal) => {
    await fillCard(card, model, [{ text: await content, before: 0, isFile: true }], { limits, signal, pictureUrl });
  });
}

function acceptText(models) {
  const [text, unit] = [byId("text"), byId("unit")];
  const update = () => {
    kept.set("form", { text: text.value, unit: unit.value });
    byId("units").hidden = !text.value.trim().includes("\n") || !models.some((model) => model.input === "text");
    const keys = phone.matches ? "" : "Enter runs; Shift+Enter starts a new line.";
    byId("hint").textContent = [...new Set(chosen(takesText).map((model) => HINTS[model.input] ?? "")), keys].join(" ").trim();
  };
  ({ text: text.value, unit: unit.value } = kept.get("form") ?? { text: "", unit: "line" });
  text.oninput = byId("form").onchange = phone.onchange = update;
  text.onkeydown = (event) => {
    const runs = event.ctrlKey || event.metaKey || !(event.shiftKey || phone.matches);
    if (event.key === "Enter" && runs && !event.isComposing) runText(event);
  };
  byId("form").onsubmit = runText;
  byId("typing").hidden = false;
  update();
  text.focus();
}

function acceptFiles(kinds, extensions) {
  byId("files").hidden = false;
  byId("drop-text").textContent = `Drop a ${kinds.join(" or a ")} here, or choose one.`;
  byId("formats").textContent = extensions.map((extension) => `.${extension}`).join(" ");
  byId("preview").onload = ({ target }) => { target.hidden = false; };
  byId("language").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // which would run the text
    event.target.blur();
  };
  byId("file").onchange = ({ target }) => {
    if (target.files.length) runFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name !== "drop") return;
      if (event.dataTransfer.files.length === 1) runFile(event.dataTransfer.files[0]);
      else complain("Drop one file at a time.");
    });
  }
}

function offerModels(models) {
  const leftOut = kept.get("leftOut") ?? [];
  const onchange = () => kept.set("leftOut", models.filter((model) => !model.box.checked).map((model) => model.name));
  for (const model of models) {
    const checked = models.length === 1 || !leftOut.includes(model.name);
    model.box = element("input", { type: "checkbox", checked, onchange });
    byId("models").append(element("label", { className: "choice" }, model.box, isolated(model.name)));
  }
  byId("models").hidden = models.length < 2;
}

try {
  catalogue = await ask("models");
  const { models } = catalogue;
  const extensions = [...new Set(models.flatMap((model) => model.documents))];
  const kinds = FILE_KINDS.filter((kind) => models.some((model) => model.input === kind));
  if (extensions.length) kinds.unshift("document");
  byId("asking").hidden = false;
  byId("stop").onclick = () => {
    running.abort();
    byId(models.some(takesText) ? "text" : "file").focus();
  };
  offerModels(models);
  if (models.some(takesText)) acceptText(models.filter(takesText));
  if (kinds.length) acceptFiles(kinds, extensions);
} catch (error) {
  complain(plainly(error.message));
}
