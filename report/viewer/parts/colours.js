// Colours that stay apart for colour-blind readers, in both themes.
import { html } from "./dom.js";

/** Okabe and Ito's palette. */
export const CATEGORY_COLOURS = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#f0e442",
];
export const REST_COLOUR = "#8f96a0";

/** Five stops of viridis. */
const HEAT_STOPS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];

/** @param {number} index */
export function categoryColour(index) {
  return CATEGORY_COLOURS[index] ?? REST_COLOUR;
}

/** @param {number} part From 0 to 1. */
export function heatColour(part) {
  const at = Math.min(Math.max(part, 0), 1) * (HEAT_STOPS.length - 1);
  const low = Math.min(Math.floor(at), HEAT_STOPS.length - 2);
  const mixed = HEAT_STOPS[low].map((c, i) =>
    Math.round(c + (at - low) * (HEAT_STOPS[low + 1][i] - c)),
  );
  return `rgb(${mixed})`;
}

/**
 * A colour thinned with the background, so that text can stand on it.
 * @param {string} colour
 * @param {number} strength From 0 to 1.
 */
export function tint(colour, strength) {
  return `color-mix(in srgb, ${colour} ${Math.round(100 * strength)}%, var(--surface))`;
}

/** @param {[string, string][]} entries Each colour with its meaning. */
export function legend(entries) {
  return html(
    "div",
    { class: "legend" },
    entries.map(([colour, text]) =>
      html("span", { title: text }, html("i", { style: `background:${colour}` }), text),
    ),
  );
}

/**
 * @param {string} least
 * @param {string} most
 */
export function heatLegend(least, most) {
  const stops = HEAT_STOPS.map((stop) => `rgb(${stop})`);
  return html(
    "div",
    { class: "legend" },
    least,
    html("i", { class: "ramp", style: `background:linear-gradient(to right,${stops})` }),
    most,
  );
}
