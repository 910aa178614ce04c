// Draws each kind of view that /inspect gives.

import { wordLine } from "./direction.js";
import { decimal, div, element, isolated, percent } from "./dom.js";
import { heatmap } from "./heatmap.js";

function bar(start, share, negative = false) {
  const made = div(negative ? "bar negative" : "bar");
  Object.assign(made.style, { marginLeft: `${100 * start}%`, width: `${100 * share}%` });
  return made;
}

function barRows(labels, values, unit) {
  const areProbabilities = unit === "probability";
  const largest = areProbabilities ? 1 : Math.max(...values.map(Math.abs)) || 1;
  return labels.flatMap((label, at) => [
    isolated(label),
    bar(0, Math.abs(values[at]) / largest, values[at] <= -0.005),
    element("small", { className: "number" }, areProbabilities ? percent(values[at]) : decimal(values[at])),
  ]);
}

// From pairs of a label and its probability.
export const probabilityBars = (pairs) => div("bars", ...barRows(pairs.map((one) => one[0]), pairs.map((one) => one[1]), "probability"));

// A button for each word, of which one is pressed. Arrow keys move among them, so that Tab passes them all.
function tokenButtons(contents, onChoice) {
  const buttons = contents.map((content, at) => {
    const onclick = () => {
      buttons.forEach((button, other) => Object.assign(button, { ariaPressed: other === at, tabIndex: other === at ? 0 : -1 }));
      onChoice(at);
    };
    const onkeydown = ({ key, target }) => {
      const forwards = target.closest(".rtl") ? "ArrowLeft" : "ArrowRight";
      const neighbour = /^Arrow(Left|Right)$/.test(key) && buttons[at + (key === forwards ? 1 : -1)];
      if (!neighbour) return;
      neighbour.click();
      neighbour.focus();
    };
    return element("button", { className: "token", type: "button", tabIndex: at ? -1 : 0, onclick, onkeydown }, ...content);
  });
  return buttons;
}

function choices(view) {
  const [words, others] = [view.words ?? view.tokens, element("div", { ariaLive: "polite" })];
  const contents = view.tokens.map((token, at) => [
    isolated(words[at]),
    ...(view.words ? [element("b", { dir: "auto" }, token)] : []),
    element("small", {}, percent(view.probabilities[at])),
  ]);
  const buttons = tokenButtons(contents, (at) => {
    const all = [[view.tokens[at], view.probabilities[at]], ...view.alternatives[at]];
    others.replaceChildren(probabilityBars(all.sort((one, other) => other[1] - one[1])));
  });
  view.probabilities.forEach((share, at) => buttons[at].style.setProperty("--doubt", `${Math.max(0, 100 * (1 - share))}%`));
  return [wordLine(words, buttons), others];
}

function picture(view, pictureUrl) {
  const veil = element("canvas", { width: view.weights[0][0].length, height: view.weights[0].length });
  const buttons = tokenButtons(view.tokens.map((token) => [isolated(token)]), (at) => {
    const context = veil.getContext("2d");
    const largest = Math.max(...view.weights[at].flat()) || 1;
    context.clearRect(0, 0, veil.width, veil.height);
    view.weights[at].forEach((line, y) => line.forEach((weight, x) => {
      context.fillStyle = `rgb(0 0 0 / ${0.85 * (1 - weight / largest)})`;
      context.fillRect(x, y, 1, 1);
    }));
  });
  buttons[0]?.click();
  return [div("picture", element("img", { src: pictureUrl, alt: "The picture" }), veil), wordLine(view.tokens, buttons)];
}

function timeline({ duration, starts, ends, sentences }) {
  return sentences.map((sentence, at) => div(
    "event",
    element("small", {}, `${starts[at].toFixed(1)}–${ends[at].toFixed(1)} s `),
    isolated(sentence),
    div("track", bar(starts[at] / duration, (ends[at] - starts[at]) / duration)),
  ));
}

function table({ header, rows }) {
  const line = (tag, values) => element("tr", {}, ...values.map((value, at) => element(
    tag,
    { className: typeof rows[0]?.[at] === "number" ? "number" : "" },
    isolated(typeof value === "number" ? decimal(value) : value),
  )));
  const body = element("tbody", {}, ...rows.map((row) => line("td", row)));
  return [div("scroll", element("table", {}, element("thead", {}, line("th", header)), body))];
}

const bars = (view) => [div("bars", ...barRows(view.labels, view.values, view.unit))];
const DRAWINGS = { bars, choices, matrix: heatmap, picture, table, timeline };

// A view that is closed is drawn when it is first opened.
export function showView(view, open, pictureUrl) {
  const details = element("details", { open }, element("summary", {}, view.title));
  const fill = () => {
    const hint = view.alternatives?.some((others) => others.length) ? " Choose one to see the alternatives." : "";
    if (view.note) details.append(element("p", { className: "note" }, view.note + hint));
    details.append(...DRAWINGS[view.kind](view, pictureUrl));
  };
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}
