// A tagger's answer: its spans in the user's own text, and each word above its tags.

import { directionOf, inDirection, wordLine } from "./direction.js";
import { div, element, isolated, percent, say, unseen } from "./dom.js";

const DOUBTFUL_BELOW = 0.7;
const HUES = [215, 35, 150, 330, 270, 185, 75, 5];
const hues = new Map(); // by label, in the order in which they were first seen

function hueOf(label) {
  if (!hues.has(label)) hues.set(label, HUES[hues.size % HUES.length]);
  return hues.get(label);
}

// The text is not isolated, so it keeps its order. The label goes with `direction`, that of the letter before it.
function highlight({ text, label, confidence }, direction) {
  const isDoubtful = confidence < DOUBTFUL_BELOW;
  const name = element("b", { className: "label", dir: "auto" }, unseen(" ("), label, isDoubtful ? ` ${percent(confidence)}` : "", unseen(")"));
  const mark = element("mark", { title: `${label}, ${percent(confidence)}` }, element("span", {}, text), inDirection(direction, name));
  mark.classList.toggle("doubtful", isDoubtful);
  mark.style.setProperty("--hue", hueOf(label));
  return mark;
}

// Offsets count code points, as `characters` does. A string's own indices count UTF-16 units.
function highlighted(characters, spans) {
  const dir = directionOf(characters.join("")) || "ltr";
  const text = element("p", { className: "output marked", dir });
  let [at, last] = [0, dir];
  for (const span of spans) {
    const before = characters.slice(at, span.start).join("");
    // The words of one token, as in "del", share its offsets, so their spans may overlap.
    const own = characters.slice(Math.max(at, span.start), span.end).join("");
    last = directionOf([...before, ...own].reverse().join("")) || last;
    text.append(before, highlight({ ...span, text: own }, last));
    at = Math.max(at, span.end);
  }
  text.append(characters.slice(at).join(""));
  return text;
}

function wordBox([word, ...tags], at, record, hidden) {
  const tagRows = tags.map((tag, column) => {
    const name = record.columns?.[column];
    const confidence = record.column_confidences?.[name]?.[at] ?? record.confidences[at];
    const row = element("b", { dir: "auto", title: [name, percent(confidence)].filter(Boolean).join(": "), hidden: hidden.has(name) });
    const features = /^[^|=]+=/.test(tag) ? tag.split("|") : [];
    row.append(unseen(" "), features.join("\n") || String(tag));
    row.classList.toggle("features", features.length > 0 || tag === "_");
    row.classList.toggle("doubtful", confidence < DOUBTFUL_BELOW);
    row.dataset.column = column;
    return row;
  });
  const doubt = record.confidences[at] < DOUBTFUL_BELOW ? [element("small", {}, unseen(" confidence "), percent(record.confidences[at]))] : [];
  return element("span", { className: "token" }, isolated(word), ...tagRows, ...doubt);
}

// A row of boxes for each sentence or line. A segmenter's words have no tags.
function wordRows(characters, record, hidden) {
  const words = record.words?.map((word) => [word]) ?? record.output;
  const sentenceStarts = new Set(record.sentences?.map(([start]) => start));
  const rows = [];
  record.offsets.forEach(([start], at) => {
    const end = record.offsets[at - 1]?.[1];
    if (!at || (start >= end && sentenceStarts.has(start)) || characters.slice(end, start).includes("\n")) rows.push([]);
    rows.at(-1).push(at);
  });
  return rows.map((row) => wordLine(row.map((at) => words[at][0]), row.map((at) => wordBox(words[at], at, record, hidden))));
}

function choice(text, checked, onchange) {
  const box = element("input", { type: "checkbox", checked, onchange: () => onchange(box.checked) });
  return element("label", { className: "choice" }, box, isolated(text));
}

// The card's switches, which hold for all its answers.
function addSwitches(record, card) {
  card.hiddenColumns = new Set();
  const switches = (record.columns ?? []).map((name, column) => choice(name, true, (isShown) => {
    card.hiddenColumns[isShown ? "delete" : "add"](name);
    for (const row of card.list.querySelectorAll(`[data-column="${column}"]`)) row.hidden = !isShown;
  }));
  if (record.spans && !record.columns) {
    card.list.classList.add("spans-only");
    switches.push(choice("Each word's tag", false, (isShown) => card.list.classList.toggle("spans-only", !isShown)));
  }
  card.tools.prepend(...switches);
}

// `card` has the `list` of answers and their `tools`.
export function taggedText(record, card) {
  if (!card.hiddenColumns) addSwitches(record, card);
  const characters = [...record.input];
  const texts = [...Map.groupBy(record.spans ?? [], (span) => span.column)].flatMap(([column, spans]) => [
    ...(column ? [say("note", column)] : []),
    highlighted(characters, spans),
  ]);
  if (record.spans && !texts.length) texts.push(highlighted(characters, []));
  if (record.words) texts.push(element("p", { className: "output", dir: "auto" }, record.output));
  return [...texts, div("words", ...wordRows(characters, record, card.hiddenColumns))];
}
