// Draws each kind of view that /inspect gives. Text only ever enters the page as text nodes.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const div = (className, ...children) => element("div", { className }, ...children);
const isolated = (text) => element("bdi", {}, text);
const percent = (p) => (p >= 0.095 ? `${Math.round(100 * p)}%` : p >= 0.0005 ? `${(100 * p).toFixed(1)}%` : "<0.1%");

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
    bar(0, Math.abs(values[at]) / largest, values[at] < 0),
    element("small", { className: "number" }, areProbabilities ? percent(values[at]) : values[at].toFixed(2)),
  ]);
}

// A row of buttons of which one is pressed.
function tokenRow(contents, onChoice) {
  const buttons = contents.map((content, at) => {
    const onclick = () => {
      buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === at));
      onChoice(at);
    };
    return element("button", { className: "token", type: "button", onclick }, ...content);
  });
  return div("tokens", ...buttons);
}

function choices(view) {
  const others = div("bars");
  const contents = view.tokens.map((token, at) => [
    isolated(view.words ? view.words[at] : token),
    ...(view.words ? [element("b", {}, token)] : []),
    element("small", {}, percent(view.probabilities[at])),
  ]);
  const row = tokenRow(contents, (at) => {
    const all = [[view.tokens[at], view.probabilities[at]], ...view.alternatives[at]].sort((a, b) => b[1] - a[1]);
    others.replaceChildren(...barRows(all.map((one) => one[0]), all.map((one) => one[1]), "probability"));
  });
  view.probabilities.forEach((p, at) => row.children[at].style.setProperty("--doubt", `${Math.max(0, 100 * (1 - p))}%`));
  return [row, others];
}

function picker(name, count, onchange) {
  const options = Array.from({ length: count }, (_, at) => element("option", { value: at }, `${name} ${at + 1}`));
  const mean = element("option", { value: "" }, `Mean of ${name.toLowerCase()}s`);
  return element("select", { onchange, hidden: count < 2, ariaLabel: name }, mean, ...options);
}

const SHADES = [[243, 246, 251], [157, 188, 240], [37, 99, 201], [16, 39, 92]];

function shade(weight) {
  const place = Math.min(0.9999, Math.max(0, weight)) * (SHADES.length - 1);
  const [low, high] = SHADES.slice(Math.floor(place));
  return `rgb(${low.map((value, at) => value + (high[at] - value) * (place % 1)).join(" ")})`;
}

function matrix(view) {
  const { rows, columns, weights } = view;
  const cell = Math.max(11, Math.min(26, Math.floor(270 / columns.length)));
  const scale = view.marks.length ? 5 : 1;
  const canvas = element("canvas", { width: scale * columns.length, height: scale * rows.length, role: "img", ariaLabel: view.title });
  Object.assign(canvas.style, { width: `${cell * columns.length}px`, height: `${cell * rows.length}px` });
  const pickers = [picker("Layer", weights.length, paint), picker("Head", weights[0].length, paint)];
  const picked = (all, { value }) => (value === "" ? all : [all[value]]);

  function paint() {
    const panels = picked(weights, pickers[0]).flatMap((layer) => picked(layer, pickers[1]));
    const means = rows.map((_, y) => columns.map((_, x) => panels.reduce((sum, panel) => sum + panel[y][x], 0) / panels.length));
    const darkest = means.flat().reduce((a, b) => Math.max(a, b), 0.1);
    const context = canvas.getContext("2d");
    means.forEach((line, y) => line.forEach((weight, x) => {
      context.fillStyle = shade(weight / darkest);
      context.fillRect(scale * x, scale * y, scale, scale);
    }));
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      const [y, x] = [Math.floor(offsetY / cell), Math.floor(offsetX / cell)];
      canvas.title = means[y]?.[x] === undefined ? "" : `${rows[y]} → ${columns[x]}: ${percent(means[y][x])}`;
    };
    context.fillStyle = "#e07b00";
    for (const [y, x] of view.marks) context.fillRect(scale * x + 1, scale * y + 1, scale - 2, scale - 2);
  }

  paint();
  const upright = columns.every((name) => name.length === 1) ? " upright" : "";
  const grid = div("matrix", div("rows", ...rows.map(isolated)), canvas, div(`columns-of${upright}`, ...columns.map(isolated)));
  grid.style.setProperty("--cell", `${cell}px`);
  return [...(pickers.every((one) => one.hidden) ? [] : [div("pickers", ...pickers)]), div("scroll", grid)];
}

function picture(view, pictureUrl) {
  const veil = element("canvas", { width: view.weights[0][0].length, height: view.weights[0].length });
  const row = tokenRow(view.tokens.map((token) => [isolated(token)]), (at) => {
    const context = veil.getContext("2d");
    const largest = Math.max(...view.weights[at].flat()) || 1;
    context.clearRect(0, 0, veil.width, veil.height);
    view.weights[at].forEach((line, y) => line.forEach((weight, x) => {
      context.fillStyle = `rgb(0 0 0 / ${0.85 * (1 - weight / largest)})`;
      context.fillRect(x, y, 1, 1);
    }));
  });
  row.firstChild.click();
  return [div("picture", element("img", { src: pictureUrl, alt: "The picture" }), veil), row];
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
    isolated(typeof value === "number" ? value.toFixed(2) : value),
  )));
  const body = element("tbody", {}, ...rows.map((row) => line("td", row)));
  return [div("scroll", element("table", {}, element("thead", {}, line("th", header)), body))];
}

const bars = (view) => [div("bars", ...barRows(view.labels, view.values, view.unit))];
const DRAWINGS = { bars, choices, matrix, picture, table, timeline };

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
