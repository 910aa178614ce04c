// Source and translation side by side, sentence by sentence. A person can correct the translations.

import { button, copyButton, counted, div, element, kept, say, unseen } from "./dom.js";
import { inLines } from "./inputs.js";
import { plainly } from "./server.js";

const DOUBTFUL_BELOW = 45; // percent

const cell = (className, ...children) => element("div", { className, role: "cell" }, ...children);

export class Translation {
  #lines = []; // the sentences of each input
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
    const copy = copyButton("Copy output", () => inLines(inputs, this.#lines.map((line) => line.map(corrected).join(""))));
    const headings = ["Source", "Output, which you can edit", "Confidence"].map((text) => element("div", { role: "columnheader" }, text));
    this.table = element("div", { className: "pairs", role: "table", ariaLabel: "Source and output" });
    this.table.append(element("div", { className: "pair headings", role: "row" }, ...headings));
    this.parts = [div("tools", this.summary, element("label", {}, "Doubt below ", this.threshold, " %"), this.next, copy), this.table];
  }

  add(input, record) {
    const sentences = sentencesOf(record);
    let gap = "\n".repeat(1 + input.before);
    for (const sentence of sentences) {
      const className = /\n\s*\n/.test(gap) ? "line spaced" : "line";
      if (gap.includes("\n")) this.table.append(element("div", { className, role: "rowgroup" }));
      this.table.lastChild.append(this.#row(sentence));
      gap = sentence.source.slice(sentence.source.trimEnd().length);
    }
    this.#lines.push(sentences);
    this.#summarise();
  }

  #row(sentence) {
    const row = element("div", { className: "pair", role: "row" });
    const target = element("div", { className: "output", dir: "auto", role: "textbox", ariaLabel: "Output", contentEditable: "plaintext-only" });
    const confidence = element("span", { className: "confidence" });
    Object.assign(sentence, { input: sentence.source.trim(), output: sentence.piece.trim(), row, target, label: confidence });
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

const corrected = (sentence) => sentence.piece.replace(sentence.output, () => sentence.target.textContent);

// The whole text in one piece for each part, with the bullets, marks and spaces around it. Null if one is missing.
function inPieces(text, parts) {
  const starts = [];
  let from = 0;
  for (const part of parts) {
    const found = text.indexOf(part, from);
    if (found < 0) return null;
    starts.push(starts.length ? from + text.slice(from, found).search(/\S*$/) : 0);
    from = found + part.length;
  }
  return starts.map((start, at) => text.slice(start, starts[at + 1]));
}

// A line stays whole if its sentences do not follow each other, as the branches of a plural do not.
function sentencesOf(record) {
  const found = (!record.error && record.sentences) || [];
  const [sources, pieces] = ["input", "output"].map((side) => inPieces(record[side], found.map((one) => one[side])));
  if (!found.length || !sources || !pieces) return [{ ...record, source: record.input, piece: record.output }];
  return found.map(({ confidence }, at) => ({ confidence, source: sources[at], piece: pieces[at] }));
}
