// A grid of cells, coloured by their values.
import { makeCanvas, themeColour } from "./canvas.js";
import { heatColour, heatLegend } from "./colours.js";
import { html } from "./dom.js";

/**
 * @typedef {object} HeatCell
 * @property {number} x
 * @property {number} y
 * @property {number} value
 * @property {string} about For the line under the map.
 * @property {string} [label] Drawn in the cell, if there is room.
 * @property {() => void} [choose]
 */

/**
 * @typedef {object} HeatMap
 * @property {HeatCell[]} cells
 * @property {string[]} columns Their labels.
 * @property {string[]} rows
 * @property {(value: number) => string} text
 * @property {number} width The most that it may take, in pixels.
 * @property {number} height
 */

/**
 * @param {string} id
 * @param {HeatMap} map
 */
export function heatMap(id, { cells, columns, rows, text, width, height }) {
  const left = 12 + 7 * Math.min(Math.max(...rows.map((label) => label.length)), 20);
  const top = 20;
  const size = Math.max(
    Math.min((width - left) / columns.length, (height - top) / rows.length, 120),
    1,
  );
  const { canvas, pen } = makeCanvas(
    `map-${id}`,
    `A map of the ${id}`,
    left + size * columns.length + 16,
    top + size * rows.length + 6,
  );
  const most = cells.reduce((high, { value }) => Math.max(high, value), 0);
  pen.fillStyle = themeColour("faint");
  pen.fillRect(left, top, size * columns.length, size * rows.length);
  pen.textAlign = "center";
  for (const { x, y, value, label } of cells) {
    const side = size > 6 ? size - 1 : Math.ceil(size);
    pen.fillStyle = heatColour(value / (most || 1));
    pen.fillRect(left + x * size, top + y * size, side, side);
    pen.fillStyle = value > 0.55 * most ? "#000" : "#fff";
    const lines = size < 56 ? [] : label ? [label, text(value)] : [text(value)];
    lines.forEach((line, i) =>
      pen.fillText(
        line,
        left + (x + 0.5) * size,
        top + (y + 0.5) * size + 16 * i - 8 * (lines.length - 1),
        size - 4,
      ),
    );
  }
  pen.fillStyle = themeColour("muted");
  columns.forEach(
    (label, x) => x % Math.ceil(40 / size) || pen.fillText(label, left + (x + 0.5) * size, top / 2),
  );
  pen.textAlign = "right";
  rows.forEach(
    (label, y) =>
      y % Math.ceil(18 / size) || pen.fillText(label, left - 6, top + (y + 0.5) * size, left - 8),
  );

  const byPlace = new Map(cells.map((cell) => [`${cell.x} ${cell.y}`, cell]));
  /** @param {MouseEvent} event */
  const cellAt = ({ offsetX, offsetY }) =>
    byPlace.get(`${Math.floor((offsetX - left) / size)} ${Math.floor((offsetY - top) / size)}`);
  const hint = "Point at a cell for its figure, and click to select its ranks.";
  const status = html("p", { class: "hint", id: `status-${id}` }, hint);
  canvas.onmousemove = (event) => {
    const cell = cellAt(event);
    status.textContent = cell ? `${cell.about}: ${text(cell.value)}` : hint;
  };
  canvas.onclick = (event) => cellAt(event)?.choose?.();
  return html("div", { class: "map" }, canvas, heatLegend(text(0), text(most)), status);
}
