// Draws the curves under the timeline.
import { chosenGroups } from "../model/filter.js";
import { forEachEntry } from "../model/sums.js";
import { CATEGORY_COLOURS } from "./colours.js";
import { bytesText, numberText } from "./format.js";
import { themeColour } from "./canvas.js";
import { samplePeriod, xOfTime } from "./lanes_chart.js";
/** @import { Filter } from "../model/filter.js" */
/** @import { Run } from "../model/run.js" */
/** @import { Chart } from "./lanes_chart.js" */

/** @typedef {{name: string, unit: string, values: (number | null)[]}} Curve Over equal slices of the run. */

export const TRACK_HEIGHT = 52;

/**
 * @param {Run} run
 * @param {Measure} time
 * @param {Filter} filter
 * @returns {Curve}
 */
function loadFromSamples(run, time, filter) {
  const { weight, time: at } = time.entries;
  const period = samplePeriod(time);
  const values = Array(Math.min(Math.ceil((1e6 * run.seconds) / (5 * period)) || 1, 400)).fill(0);
  const slice = (1e6 * run.seconds) / values.length;
  forEachEntry(time, { ...filter, from: -Infinity, until: Infinity }, (i) => {
    const begin = at[i] - weight[i];
    for (
      let k = Math.max(Math.floor(begin / slice), 0);
      k * slice < at[i] && k < values.length;
      k++
    ) {
      values[k] += (Math.min(at[i], (k + 1) * slice) - Math.max(begin, k * slice)) / slice;
    }
  });
  return { name: "CPU load, sampled", unit: "cores", values };
}

/**
 * Of the selected processes: the sum, or for a value of the program's the mean.
 * @param {Run} run
 * @param {Filter} filter
 */
export function curvesOf(run, filter) {
  const groups = chosenGroups(run, filter);
  /** @type {Curve[]} */
  const curves = run.tracks.map(({ name, unit, curves: all }) => {
    const own = all.filter(({ group }) => group < 0 || groups.has(group));
    return {
      name: unit ? name.replace("cpu", "CPU").replaceAll("_", " ") : name,
      unit,
      values: all[0].values.map((_, slice) => {
        const parts = own.flatMap(({ values }) => values[slice] ?? []);
        return parts.length === 0
          ? null
          : parts.reduce((sum, part) => sum + part) / (unit ? 1 : parts.length);
      }),
    };
  });
  const time = run.measures.find(({ kind, isInSeconds }) => kind === "sampled" && isInSeconds);
  if (time && !curves.some(({ unit }) => unit === "cores"))
    curves.unshift(loadFromSamples(run, time, filter));
  return curves.filter(({ values }) => values.some(Boolean));
}

/**
 * @param {Curve} curve
 * @param {number} value
 */
export function curveText({ unit }, value) {
  return unit === "bytes"
    ? bytesText(value)
    : `${numberText(Number(value.toPrecision(3)))} ${unit}`;
}

/**
 * @param {Chart} chart
 * @param {Curve} curve
 * @param {number} seconds Of the run.
 * @param {number} top
 */
export function drawCurve(chart, curve, seconds, top) {
  const { pen, left, width } = chart;
  const height = TRACK_HEIGHT - 8;
  const known = curve.values.flatMap((value) => value ?? []);
  const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
  /** @param {number} slice */
  const edge = (slice) =>
    Math.round(
      Math.min(
        Math.max(xOfTime(chart, (1e6 * seconds * slice) / curve.values.length), left),
        left + width,
      ),
    );
  pen.fillStyle = themeColour("faint");
  pen.fillRect(left, top, width, height);
  pen.fillStyle = CATEGORY_COLOURS[4];
  curve.values.forEach((value, slice) => {
    const part = value === null ? 0 : (height * (value - low)) / (high - low || 1);
    pen.fillRect(edge(slice), top + height - part, edge(slice + 1) - edge(slice), part);
  });
  pen.textAlign = "right";
  pen.fillStyle = themeColour("text");
  pen.fillText(curve.name, left - 8, top + height / 2 - 8, left - 12);
  pen.fillStyle = themeColour("muted");
  pen.fillText(
    `${low < 0 ? `${curveText(curve, low)} ` : "up "}to ${curveText(curve, high)}`,
    left - 8,
    top + height / 2 + 8,
    left - 12,
  );
}
