// A matrix of weights, with named axes, a colour key, and the weight under the pointer.

import { div, element, isolated, percent } from "./dom.js";

const SHADES = [[243, 246, 251], [157, 188, 240], [37, 99, 201], [16, 39, 92]];
const [SMALLEST_CELL, LARGEST_CELL] = [14, 26]; // pixels
const HINT = "Point at a cell to read it.";

function shade(share) {
  const place = Math.min(0.9999, Math.max(0, share)) * (SHADES.length - 1);
  const [low, high] = SHADES.slice(Math.floor(place));
  return `rgb(${low.map((value, at) => value + (high[at] - value) * (place % 1)).join(" ")})`;
}

function picker(name, count, onchange) {
  const options = Array.from({ length: count }, (_, at) => element("option", { value: at }, `${name} ${at + 1}`));
  const mean = element("option", { value: "" }, `Mean of ${name.toLowerCase()}s`);
  return element("select", { onchange, hidden: count < 2, ariaLabel: name }, mean, ...options);
}

function colourKey(top) {
  const scale = element("span", { className: "scale" });
  scale.style.background = `linear-gradient(to right, ${SHADES.map((colour) => `rgb(${colour.join(" ")})`)})`;
  return element("small", { className: "key" }, "weight 0", scale, top);
}

export function heatmap(view) {
  const { rows, columns, weights } = view;
  const cell = Math.max(SMALLEST_CELL, Math.min(LARGEST_CELL, Math.floor(270 / columns.length)));
  const scale = view.marks.length ? 5 : 1;
  const canvas = element("canvas", { width: scale * columns.length, height: scale * rows.length, role: "img" });
  Object.assign(canvas.style, { width: `${cell * columns.length}px`, height: `${cell * rows.length}px` });
  const pickers = [picker("Layer", weights.length, paint), picker("Head", weights[0].length, paint)];
  const picked = (all, { value }) => (value === "" ? all : [all[value]]);
  const [top, reading] = [element("span"), element("p", { className: "note reading" }, HINT)];

  function paint() {
    const panels = picked(weights, pickers[0]).flatMap((layer) => picked(layer, pickers[1]));
    const means = rows.map((_, y) => columns.map((_, x) => panels.reduce((sum, panel) => sum + panel[y][x], 0) / panels.length));
    const darkest = Math.ceil(10 * means.flat().reduce((a, b) => Math.max(a, b), 0.1)) / 10;
    const context = canvas.getContext("2d");
    means.forEach((line, y) => line.forEach((weight, x) => {
      context.fillStyle = shade(weight / darkest);
      context.fillRect(scale * x, scale * y, scale, scale);
    }));
    context.fillStyle = "#e07b00";
    for (const [y, x] of view.marks) context.fillRect(scale * x + 1, scale * y + 1, scale - 2, scale - 2);
    top.textContent = darkest;
    const strongest = means.map((line, y) => `${rows[y]}: ${columns[line.indexOf(Math.max(...line))]}`);
    canvas.ariaLabel = `${view.title}. The largest weight of each row is at: ${strongest.join("; ")}`;
    canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) => {
      const [y, x] = [Math.floor(offsetY / cell), Math.floor(offsetX / cell)];
      if (means[y]?.[x] === undefined) return;
      reading.replaceChildren(isolated(rows[y]), " → ", isolated(columns[x]), `: ${percent(means[y][x])}`);
      canvas.title = reading.textContent;
    };
  }

  paint();
  const upright = columns.every((name) => name.length === 1) ? " upright" : "";
  const grid = div(
    "matrix",
    div("axis of-rows", view.row_label), div("rows", ...rows.map(isolated)), canvas,
    div(`columns-of${upright}`, ...columns.map(isolated)), div("axis of-columns", view.column_label),
  );
  grid.style.setProperty("--cell", `${cell}px`);
  return [div("tools", ...pickers, colourKey(top)), element("div", { className: "scroll", tabIndex: 0 }, grid), reading];
}
