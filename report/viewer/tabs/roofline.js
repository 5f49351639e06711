// MFLIP/s against computational intensity, for the functions and regions that have both.
import { categoryColour, legend } from "../parts/colours.js";
import { html, message, noteList, pane, svg } from "../parts/dom.js";
import { unfilteredWarning } from "../parts/filter_bar.js";
import { numberText } from "../parts/format.js";
import { rowsOf, tableView } from "../parts/table.js";
import { codeTarget } from "../parts/targets.js";
/** @import { Run } from "../model/run.js" */
/** @import { Row } from "../parts/table.js" */

/** @typedef {{name: string, kind: number, share: number, x: number, y: number}} Point */

const POINT_KINDS = ["function, by its share", "region", "whole run"];
const PLOT = { width: 760, height: 520, left: 70, right: 20, top: 14, bottom: 46 };

/** @param {Row} row */
function hasRates({ mflips, intensity }) {
  return Number(mflips) > 0 && Number(intensity) > 0;
}

/**
 * @param {Run} run
 * @returns {Point[]}
 */
function rooflinePoints(run) {
  const whole = {
    ...Object.fromEntries(rowsOf(run.tables.metrics).map(({ name, value }) => [name, value])),
    name: "whole run",
  };
  return [rowsOf(run.tables.functions), rowsOf(run.tables.regions), [whole]].flatMap((rows, kind) =>
    rows.filter(hasRates).map((/** @type {Row} */ row) => ({
      name: String(row.name),
      kind,
      share: Number(row.self ?? 0.05),
      x: Number(row.intensity),
      y: Number(row.mflips),
    })),
  );
}

/**
 * A logarithmic axis over whole decades.
 * @param {number[]} values
 * @param {number} from In pixels.
 * @param {number} to
 */
function decadeAxis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  return {
    low,
    high,
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    at: (/** @type {number} */ value) =>
      from + ((to - from) * (Math.log10(value) - low)) / (high - low),
  };
}

/** @param {Point[]} points */
function rooflinePlot(points) {
  const [right, bottom] = [PLOT.width - PLOT.right, PLOT.height - PLOT.bottom];
  const across = decadeAxis(
    points.map(({ x }) => x),
    PLOT.left,
    right,
  );
  const up = decadeAxis(
    points.map(({ y }) => y),
    bottom,
    PLOT.top,
  );
  const diagonals = [];
  for (let rate = up.low - across.high + 1; rate < up.high - across.low; rate++) {
    const [x1, x2] = [
      Math.max(across.low, up.low - rate),
      Math.min(across.high, up.high - rate),
    ].map((power) => 10 ** power);
    const [y1, y2] = [x1, x2].map((x) => up.at(x * 10 ** rate));
    diagonals.push(
      svg("line", { class: "guide", x1: across.at(x1), y1, x2: across.at(x2), y2 }),
      svg("text", { x: across.at(x1) + 24, y: y1 - 4 }, `${numberText(10 ** rate)} M accesses/s`),
    );
  }
  /** @type {number[][]} */
  const labelled = [];
  const marks = points.map(({ name, kind, share, x, y }) => {
    const [cx, cy, r] = [across.at(x), up.at(y), 4 + 14 * Math.sqrt(share)];
    const hasRoom =
      share >= 0.02 &&
      labelled.every(([lx, ly]) => Math.abs(lx - cx) > 200 || Math.abs(ly - cy) > 14);
    if (hasRoom) labelled.push([cx, cy]);
    const side = cx > right - 220 ? -1 : 1;
    return svg(
      "g",
      { "data-name": name, "data-mflips": y, "data-intensity": x },
      svg("title", {}, `${name}: ${numberText(y)} MFLIP/s at an intensity of ${numberText(x)}`),
      svg("circle", { cx, cy, r, fill: categoryColour(kind) }),
      hasRoom &&
        svg(
          "text",
          {
            class: "label",
            x: cx + side * (r + 4),
            y: cy + 4,
            "text-anchor": side < 0 ? "end" : null,
          },
          name.slice(0, 32),
        ),
    );
  });
  return svg(
    "svg",
    {
      id: "roofline",
      viewBox: `0 0 ${PLOT.width} ${PLOT.height}`,
      role: "img",
      "aria-label": "MFLIP/s against intensity",
    },
    across.ticks.flatMap((x) => [
      svg("line", { x1: across.at(x), x2: across.at(x), y1: PLOT.top, y2: bottom }),
      svg("text", { x: across.at(x), y: bottom + 16, "text-anchor": "middle" }, numberText(x)),
    ]),
    up.ticks.flatMap((y) => [
      svg("line", { x1: PLOT.left, x2: right, y1: up.at(y), y2: up.at(y) }),
      svg("text", { x: PLOT.left - 6, y: up.at(y) + 4, "text-anchor": "end" }, numberText(y)),
    ]),
    svg(
      "text",
      { x: (PLOT.left + right) / 2, y: PLOT.height - 8, "text-anchor": "middle" },
      "intensity: floating-point operations per load or store",
    ),
    svg(
      "text",
      { transform: `translate(14 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" },
      "MFLIP/s",
    ),
    diagonals,
    marks,
  );
}

/** @param {Run} run */
export function rooflineTab(run) {
  const points = rooflinePoints(run);
  if (points.length === 0) {
    const reason = rowsOf(run.tables.metrics).find(
      ({ name, value }) => (name === "mflips" || name === "intensity") && value === null,
    )?.reason;
    return [
      message(
        `This plot needs MFLIP/s and intensity, and this run has none: ${reason ?? "it did no floating-point work"}.`,
      ),
    ];
  }
  const keys = ["name", "self", "mflips", "intensity", "ipc"];
  const { functions } = run.tables;
  const columns = functions.columns.map((column) => ({
    ...column,
    shown: keys.includes(column.key),
  }));
  return [
    unfilteredWarning(run, false),
    html(
      "div",
      { class: "columns" },
      pane(
        "plot",
        "Rate against intensity",
        legend(POINT_KINDS.map((text, i) => [categoryColour(i), text])),
        rooflinePlot(points),
      ),
      pane(
        "rates",
        "Functions",
        tableView(
          "rates",
          { ...functions, columns },
          { keep: hasRates, target: (row) => codeTarget(run, row) },
        ),
        noteList([
          "The machine's peak rates were not measured, so no roof is drawn. Points on one diagonal load and store equally fast.",
        ]),
      ),
    ),
  ];
}
