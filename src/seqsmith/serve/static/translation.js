// Source and translation side by side, sentence by sentence. A person can correct the translations.

import { button, copyButton, counted, div, element, kept, say, unseen } from "./dom.js";
import { inLines } from "./inputs.js";
import { plainly } from "./server.js";

const DOUBTFUL_BELOW = 45; // percent

const cell = (className, ...children) => element("div", { className, role: "cell" }, ...children);

export class Translation {
  #lines = []; // each has its record's `output`, and its `sentences`
  #sentences = [];
  #current = -1; // the doubtful sentence that was visited last

  constructor(inputs, inspector, model) {
    Object.assign(this, { inspector, store: `corrections.${model.name}` });
    this.summary = element("span", { className: "summary" });
    this.next = button("Next doubtful", () => this.#visitNext());
    this.threshold = element("input", { type: "number", min: 0, max: 100, step: 5, value: kept.get("threshold") ?? DOUBTFUL_BELOW });
    this.threshold.oninput = () => {
      kept.set("threshold", this.threshold.value);
      for (const sentence of this.#sentences) this.#mark(sentence);
      this.#summarise();
    };
    const copy = copyButton("Copy output", () => inLines(inputs, this.#lines.map(correctedLine)));
    const headings = ["Source", "Output, which you can edit", "Confidence"].map((text) => element("div", { role: "columnheader" }, text));
    this.table = element("div", { className: "pairs", role: "table", ariaLabel: "Source and output" });
    this.table.append(element("div", { className: "pair headings", role: "row" }, ...headings));
    this.parts = [div("tools", this.summary, element("label", {}, "Doubt below ", this.threshold, " %"), this.next, copy), this.table];
  }

  add(input, record) {
    const sentences = (record.error ? undefined : record.sentences) ?? [{ ...record, input: input.text.trim() }];
    const className = `line${input.before ? " spaced" : ""}${sentences.length > 1 ? " several" : ""}`;
    this.table.append(element("div", { className, role: "rowgroup" }, ...sentences.map((one) => this.#row(one))));
    this.#lines.push({ output: record.output, sentences });
    this.#summarise();
  }

  #row(sentence) {
    const row = element("div", { className: "pair", role: "row" });
    const target = element("div", { className: "output", dir: "auto", role: "textbox", ariaLabel: "Output", contentEditable: "plaintext-only" });
    const confidence = element("span", { className: "confidence" });
    Object.assign(sentence, { output: sentence.output.trim(), row, target, label: confidence });
    target.textContent = new Map(kept.get(this.store)).get(sentence.input) ?? sentence.output;
    target.oninput = () => this.#correct(sentence);
    target.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      this.#sentences[this.#sentences.indexOf(sentence) + 1]?.target.focus();
    };
    const inspect = sentence.error ? [] : this.inspector.button({ text: sentence.input }, row);
    row.append(
      Object.assign(cell("source", sentence.input), { dir: "auto" }),
      cell("target", target, ...(sentence.error ? [say("problem", plainly(sentence.error))] : [])),
      cell("verdict", confidence, ...inspect),
    );
    this.#sentences.push(sentence);
    this.#mark(sentence);
    return row;
  }

  // A correction is kept by its source, so it survives another run and a reload.
  #correct(sentence) {
    const corrections = new Map(kept.get(this.store));
    if (isEdited(sentence)) corrections.set(sentence.input, sentence.target.textContent);
    else corrections.delete(sentence.input);
    kept.set(this.store, [...corrections]);
    this.#mark(sentence);
    this.#summarise();
  }

  #mark(sentence) {
    const share = Math.floor(100 * sentence.confidence);
    sentence.isDoubtful = !isEdited(sentence) && share < Number(this.threshold.value);
    sentence.row.classList.toggle("doubtful", sentence.isDoubtful);
    const undo = button("Undo", () => {
      sentence.target.textContent = sentence.output;
      sentence.target.focus();
      this.#correct(sentence);
    });
    if (isEdited(sentence)) sentence.label.replaceChildren("edited ", undo);
    else sentence.label.replaceChildren(unseen("confidence "), `${share}%`, sentence.isDoubtful ? " doubtful" : "");
  }

  #summarise() {
    const doubtful = this.#sentences.filter((sentence) => sentence.isDoubtful).length;
    this.summary.textContent = `${counted(this.#sentences.length, "segment")}, ${doubtful || "none"} doubtful`;
    this.next.hidden = !doubtful;
  }

  #visitNext() {
    const doubtful = this.#sentences.flatMap((sentence, at) => (sentence.isDoubtful ? [at] : []));
    this.#current = doubtful.find((at) => at > this.#current) ?? doubtful[0];
    this.#sentences[this.#current].target.focus();
  }
}

const isEdited = (sentence) => sentence.target.textContent !== sentence.output;

// Corrections are put into the line's own output, which has its bullets and the gaps between its sentences.
function correctedLine({ output, sentences }) {
  let [text, from] = [output, 0];
  for (const sentence of sentences) {
    const found = text.indexOf(sentence.output, from);
    const start = found < 0 ? text.indexOf(sentence.output) : found; // a message's branches come after it
    if (start < 0) continue;
    text = text.slice(0, start) + sentence.target.textContent + text.slice(start + sentence.output.length);
    from = start + sentence.target.textContent.length;
  }
  return text;
}
