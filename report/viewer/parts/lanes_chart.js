// Draws the timeline's lanes: samples by function, and under them the traced calls by kind.
import { CATEGORY_COLOURS, REST_COLOUR, categoryColour } from "./colours.js";
import { secondsText } from "./format.js";
import { themeColour } from "./canvas.js";
/** @import { Run } from "../model/run.js" */

/**
 * @typedef {object} Chart
 * @property {CanvasRenderingContext2D} pen
 * @property {number} from The time at the left edge.
 * @property {number} until
 * @property {number} left In pixels.
 * @property {number} width
 * @property {Map<number, number>} tops By lane, for those that are shown.
 * @property {number} laneHeight
 */

const MOST_ARROWS = 300;
const CATEGORIES = CATEGORY_COLOURS.length + 1;

/** @type {[string, RegExp, string][]} */
export const CALL_FAMILIES = [
  ["MPI point to point", /^(point_to_point|completion)$/, CATEGORY_COLOURS[5]],
  ["MPI collective", /^collective$/, CATEGORY_COLOURS[3]],
  ["other MPI", /^(one_sided|mpi_)/, CATEGORY_COLOURS[1]],
  ["OpenMP wait", /^openmp_/, CATEGORY_COLOURS[6]],
  ["I/O", /^(io|fortran_statement)$/, CATEGORY_COLOURS[2]],
  ["region", /region/, CATEGORY_COLOURS[4]],
  ["blocked", /^/, REST_COLOUR],
];

/**
 * @param {Chart} chart
 * @param {number} time
 */
export function xOfTime({ from, until, left, width }, time) {
  return left + (width * (time - from)) / (until - from);
}

/**
 * The time that a sample stands for: that before it, or none for an event.
 * @param {Measure} measure
 * @param {number} entry
 */
export function sampleLength(measure, entry) {
  return measure.isInSeconds ? measure.entries.weight[entry] : 0;
}

/**
 * The mean length of a sample.
 * @param {Measure} measure
 */
export function samplePeriod(measure) {
  const { weight } = measure.entries;
  return measure.isInSeconds ? weight.reduce((sum, part) => sum + part, 0) / weight.length : 0;
}

/**
 * The colours are stacked by their parts of each column. A column is wide enough for several
 * samples, unless each sample is wide enough to be seen alone.
 * @param {Chart} chart
 * @param {Measure} measure
 * @param {ArrayLike<number>} categoryOfSpot
 * @param {number} height
 */
export function drawSamples(chart, measure, categoryOfSpot, height) {
  const { lane, time, spot } = measure.entries;
  const pixels = xOfTime(chart, chart.from + samplePeriod(measure)) - chart.left;
  const step = pixels < 5 ? Math.max(Math.ceil(5 * pixels), 2) : 1;
  const columns = Math.floor(chart.width / step);
  const covers = new Float32Array(columns * CATEGORIES);
  /** @param {number} at */
  const columnOf = (at) => (columns * (at - chart.from)) / (chart.until - chart.from);
  for (let i = 0, end = 0; i < lane.length; i = end) {
    const top = chart.tops.get(lane[i]);
    while (lane[end] === lane[i]) end++;
    if (top === undefined) continue;
    covers.fill(0);
    for (let at = i; at < end; at++) {
      const right = columnOf(time[at]);
      const left = measure.isInSeconds ? columnOf(time[at] - sampleLength(measure, at)) : right - 1;
      for (let x = Math.max(Math.floor(left), 0); x < Math.min(right, columns); x++) {
        covers[x * CATEGORIES + categoryOfSpot[spot[at]]] +=
          Math.min(right, x + 1) - Math.max(left, x);
      }
    }
    drawCovers(chart, covers, top, height);
  }
}

/**
 * @param {Chart} chart
 * @param {Float32Array} covers By column and category.
 * @param {number} top
 * @param {number} height
 */
function drawCovers({ pen, left, width }, covers, top, height) {
  const filled = new Float32Array(covers.length / CATEGORIES);
  const sums = filled.slice();
  covers.forEach((part, i) => (sums[Math.floor(i / CATEGORIES)] += part));
  /** @param {number} x */
  const edge = (x) => left + Math.round((width * x) / filled.length);
  for (let category = 0; category < CATEGORIES; category++) {
    pen.fillStyle = categoryColour(category);
    for (let x = 0; x < filled.length; x++) {
      const part = (height * covers[x * CATEGORIES + category]) / Math.max(sums[x], 1);
      if (part > 0)
        pen.fillRect(edge(x), top + height - (filled[x] += part), edge(x + 1) - edge(x), part);
    }
  }
}

/**
 * Regions lie behind the calls in them.
 * @param {Chart} chart
 * @param {Run} run
 * @param {number} offset Of this band in a lane.
 * @param {number} height
 * @returns {Set<number>} The families that were drawn.
 */
export function drawCalls(chart, { trace: { calls, sites } }, offset, height) {
  const { pen } = chart;
  const familyOf = sites.map(({ kind }) =>
    CALL_FAMILIES.findIndex(([, kinds]) => kinds.test(kind)),
  );
  const drawn = new Set();
  pen.textAlign = "left";
  calls.lane.forEach((lane, i) => {
    const top = chart.tops.get(lane);
    if (top === undefined) return;
    const left = Math.max(xOfTime(chart, calls.time[i]), chart.left);
    const width =
      Math.min(xOfTime(chart, calls.time[i] + calls.length[i]), chart.left + chart.width) - left;
    if (width <= 0) return;
    drawn.add(familyOf[calls.site[i]]);
    pen.fillStyle = CALL_FAMILIES[familyOf[calls.site[i]]][2];
    pen.fillRect(left, top + offset, width > 4 ? width - 1 : width, height);
    const { name } = sites[calls.site[i]];
    pen.fillStyle = "#000";
    if (height >= 12 && width > 30 && pen.measureText(name).width < width - 6)
      pen.fillText(name, left + 3, top + offset + height / 2);
  });
  return drawn;
}

/**
 * @param {Chart} chart
 * @param {Run} run
 * @param {number} offset Of their ends in a lane.
 * @returns {number} How many there are in view, if that is too many to draw; else 0.
 */
export function drawMessages(chart, { trace: { messages } }, offset) {
  const { pen, tops } = chart;
  const { from, to, time, length } = messages;
  const inView = [...time.keys()].filter(
    (i) =>
      time[i] < chart.until &&
      time[i] + length[i] > chart.from &&
      tops.has(from[i]) &&
      tops.has(to[i]),
  );
  if (inView.length > MOST_ARROWS) return inView.length;
  pen.save();
  pen.beginPath();
  pen.rect(chart.left, 0, chart.width, pen.canvas.height);
  pen.clip();
  pen.strokeStyle = pen.fillStyle = themeColour("text");
  for (const i of inView) {
    const [x, y] = [xOfTime(chart, time[i] + length[i]), (tops.get(to[i]) ?? 0) + offset];
    pen.beginPath();
    pen.moveTo(xOfTime(chart, time[i]), (tops.get(from[i]) ?? 0) + offset);
    pen.lineTo(x, y);
    pen.stroke();
    pen.fillRect(x - 2, y - 2, 4, 4);
  }
  pen.restore();
  return 0;
}

/**
 * The innermost traced call at a time.
 * @param {Run} run
 * @param {number} lane
 * @param {number} time
 */
export function callAt({ trace: { calls, sites } }, lane, time) {
  const i = calls.lane.findLastIndex(
    (own, at) => own === lane && calls.time[at] <= time && time < calls.time[at] + calls.length[at],
  );
  return i < 0 ? "" : `in ${sites[calls.site[i]].name} for ${secondsText(calls.length[i] / 1e6)}`;
}
