// Filling a model's card with its answers, batch by batch.

import { copyButton, div, element, percent, say } from "./dom.js";
import { inBatches, inLines } from "./inputs.js";
import { Inspector } from "./inspector.js";
import { ask, plainly } from "./server.js";
import { taggedText } from "./tagging.js";
import { Translation } from "./translation.js";
import { probabilityBars } from "./views.js";

const MOST_LABELS = 5;

function outputText({ output, formatted }) {
  if (typeof formatted === "string") return formatted;
  return Array.isArray(output) ? output.map((event) => event.sentence).join("\n") : String(output ?? "");
}

function plainOutput(record) {
  const text = outputText(record).replaceAll("\t", record.probabilities ? ", " : "\t");
  const output = element("p", { className: text ? "output" : "output muted", dir: "auto" }, text || "(nothing)");
  const labels = Object.entries(record.probabilities ?? {}).sort((one, other) => other[1] - one[1]);
  if (labels.length) return [output, probabilityBars(labels.slice(0, Math.max(MOST_LABELS, text.split(", ").length + 1)))];
  return "confidence" in record ? [output, say("note", `Confidence ${percent(record.confidence)}`)] : [output];
}

// What `seqsmith predict` would write. Each batch numbers its sentences of CoNLL-U anew.
function copied(inputs, records) {
  const outputs = records.map(outputText);
  let sentences = 0;
  if (records[0].format === "label-studio") return `[\n${outputs.join(",\n")}\n]\n`;
  if (records[0].format) return `${outputs.join("\n")}\n`.replace(/^# sent_id = .*/gm, () => `# sent_id = ${++sentences}`);
  return inLines(inputs, outputs);
}

// The answers of any model but a translator, one below the other.
class AnswerList {
  #records = [];

  constructor(inputs, inspector) {
    Object.assign(this, { inputs, inspector, list: div("answers") });
    this.tools = div("tools", copyButton("Copy", () => copied(inputs, this.#records)));
    this.parts = [this.tools, this.list];
  }

  add(input, record) {
    this.#records.push(record);
    const isTagged = Boolean(record.offsets);
    const answer = div(`answer${isTagged ? " tagged" : ""}${input.before ? " paragraph" : ""}`);
    const body = div("body");
    if (!isTagged && this.inputs.length > 1) body.append(element("p", { className: "source", dir: "auto" }, input.text));
    if (record.error) body.append(say("problem", plainly(record.error)));
    else body.append(...(isTagged ? taggedText(record, this) : plainOutput(record)));
    const shown = isTagged ? ["spans", "columns"] : record.probabilities ? ["labels"] : [];
    answer.append(body, ...(record.error ? [] : this.inspector.button(input, answer, shown)));
    this.list.append(answer);
  }
}

export async function fillCard(card, model, inputs, { limits, signal, pictureUrl }) {
  const inspector = new Inspector(model, pictureUrl);
  const answers = model.documents.length ? new Translation(inputs, inspector, model) : new AnswerList(inputs, inspector);
  const said = new Set();
  for (const batch of inBatches(inputs, limits)) {
    const request = { model: model.name, inputs: batch.map((input) => input.text), details: true };
    const { outputs, warnings } = await ask("predict", request, signal);
    if (batch[0] === inputs[0]) card.append(...answers.parts);
    outputs.forEach((record, at) => answers.add(batch[at], record));
    for (const { error } of outputs) said.add(error && plainly(error));
    for (const warning of warnings.map(plainly).filter((text) => !said.has(text))) {
      said.add(warning);
      card.append(say("warning", warning));
    }
  }
  await inspector.openIfAlone(signal);
}
