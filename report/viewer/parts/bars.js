// Horizontal stacked bars on one scale.
import { categoryColour, legend } from "./colours.js";
import { html, link } from "./dom.js";
import { countText, percentText } from "./format.js";
/** @import { StateChange } from "../model/state.js" */

/**
 * @typedef {object} Bars
 * @property {string[]} parts Their names. Past the palette's end they are grey.
 * @property {{name: string, values: number[], target?: StateChange}[]} rows
 * @property {(value: number) => string} text
 */

const MOST_BARS = 256;

/** @param {number[]} values */
function sumOfParts(values) {
  return values.reduce((sum, value) => sum + value, 0);
}

/**
 * Too many rows become the means of neighbours.
 * @param {Bars["rows"]} rows
 * @param {number} step
 * @returns {Bars["rows"]}
 */
function meansOfRows(rows, step) {
  return Array.from({ length: Math.ceil(rows.length / step) }, (_, i) => {
    const block = rows.slice(i * step, (i + 1) * step);
    return {
      name: `${block[0].name} to ${block[block.length - 1].name}`,
      values: block[0].values.map(
        (_, part) => sumOfParts(block.map((row) => row.values[part])) / block.length,
      ),
    };
  });
}

/**
 * @param {string} id
 * @param {Bars} bars
 */
export function stackedBars(id, { parts, rows, text }) {
  const step = Math.ceil(rows.length / MOST_BARS);
  const shown = step > 1 ? meansOfRows(rows, step) : rows;
  const longest = Math.max(...shown.map(({ values }) => sumOfParts(values))) || 1;
  const lines = shown.map(({ name, values, target }) => {
    const sum = sumOfParts(values);
    const pieces = values.map(
      (value, part) =>
        value > 0 &&
        html("i", {
          style: `width:${(100 * value) / longest}%;background:${categoryColour(part)}`,
          title: `${parts[part]}: ${text(value)}${parts.length > 1 ? `, ${percentText(value / sum)}` : ""}`,
          "data-part": parts[part],
          "data-value": value,
        }),
    );
    return html(
      "div",
      { class: "line" },
      html("span", { class: "label", title: name }, target ? link(name, target) : name),
      html("span", { class: "stack" }, pieces),
      html("span", { class: "figure" }, text(sum)),
    );
  });
  return [
    parts.length > 1 && legend(parts.map((name, part) => [categoryColour(part), name])),
    step > 1 &&
      html("p", { class: "hint" }, `Each bar is the mean of ${countText(step)} neighbours.`),
    html("div", { class: "bars", id: `bars-${id}` }, lines),
  ];
}
