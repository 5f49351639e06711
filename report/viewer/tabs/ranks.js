// Each rank and thread as a stacked bar, and as a row of a table.
import { flat } from "../model/branches.js";
import { currentFilter, hasLane } from "../model/filter.js";
import { chosenWord } from "../model/state.js";
import { forEachEntry, sumsOf } from "../model/sums.js";
import { stackedBars } from "../parts/bars.js";
import { CATEGORY_COLOURS } from "../parts/colours.js";
import { choice, html, menu, pane, toolbar } from "../parts/dom.js";
import { basisText, chosenMeasure, measureMenu, unfilteredWarning } from "../parts/filter_bar.js";
import { amountOf, countText, secondsText, typedText } from "../parts/format.js";
import { rowsOf, tableView } from "../parts/table.js";
/** @import { Run } from "../model/run.js" */
/** @import { Sums } from "../model/sums.js" */

/**
 * @typedef {object} Split
 * @property {string[]} parts
 * @property {(lane: number) => number[]} valuesOf
 * @property {(value: number) => string} text
 */

/** @type {Record<string, string>} */
const TIME_PARTS = {
  compute_seconds: "computing",
  mpi_seconds: "MPI",
  openmp_wait_seconds: "OpenMP wait",
  io_seconds: "I/O",
  wait_seconds: "blocked",
  paused_seconds: "paused",
  unexplained_seconds: "unexplained",
};

/**
 * @param {Run} run
 * @param {Column[]} columns
 * @returns {Split}
 */
function splitByColumns(run, columns) {
  const places = columns.map((column) => run.laneTimes.columns.indexOf(column));
  return {
    parts: columns.map(({ key }) => TIME_PARTS[key] ?? key),
    valuesOf: (lane) => places.map((at) => Number(run.laneTimes.rows[lane][at])),
    text: (value) => typedText(columns[0].type, value),
  };
}

/**
 * @param {Run} run
 * @returns {Split}
 */
function splitByRegion(run) {
  const names = rowsOf(run.tables.regions)
    .sort((a, b) => Number(b.exclusive_seconds) - Number(a.exclusive_seconds))
    .map(({ name }) => String(name));
  const parts =
    names.length > CATEGORY_COLOURS.length
      ? [...names.slice(0, CATEGORY_COLOURS.length), "other regions"]
      : names;
  const values = run.lanes.map(() => parts.map(() => 0));
  for (const { lane, region, exclusive_seconds: seconds } of rowsOf(run.laneRegions)) {
    const part = parts.indexOf(String(region));
    values[Number(lane)][part < 0 ? parts.length - 1 : part] += Number(seconds);
  }
  return { parts, valuesOf: (lane) => values[lane], text: secondsText };
}

/**
 * @param {Run} run
 * @param {Sums} sums
 * @returns {Split}
 */
function splitByFunction(run, sums) {
  const { measure, filter } = sums;
  const top = flat(run, sums)
    .filter(({ self }) => self > 0)
    .slice(0, CATEGORY_COLOURS.length);
  const partOf = new Map(top.map(({ id }, part) => [id, part]));
  const values = run.lanes.map(() => Array(top.length + 1).fill(0));
  const { lane, spot, weight } = measure.entries;
  forEachEntry(measure, filter, (i) => {
    values[lane[i]][partOf.get(run.functionOf[measure.spots.node[spot[i]]]) ?? top.length] +=
      amountOf(measure, weight[i]);
  });
  return {
    parts: [...top.map(({ name }) => name), "other functions"],
    valuesOf: (at) => values[at],
    text: measure.isInSeconds ? secondsText : countText,
  };
}

/**
 * The columns that hold one figure for each lane.
 * @param {Run} run
 */
export function laneMetrics(run) {
  return run.laneTimes.columns.filter(({ type }) => type !== "text");
}

/** @param {Run} run */
export function ranksTab(run) {
  const filter = currentFilter(run);
  const times = run.laneTimes.columns.filter(({ key, shown }) => shown && key in TIME_PARTS);
  const kinds = [
    ...(times.length > 0 ? ["time"] : []),
    "functions",
    ...(run.laneRegions.rows.length > 0 ? ["regions"] : []),
    "metrics",
  ];
  const kind = chosenWord("bars", kinds);
  const metrics = laneMetrics(run);
  const metric = chosenWord(
    "metric",
    metrics.map(({ key }) => key),
  );
  const sums = kind === "functions" ? sumsOf(run, chosenMeasure(run), filter) : null;
  const { parts, valuesOf, text } = sums
    ? splitByFunction(run, sums)
    : kind === "regions"
      ? splitByRegion(run)
      : splitByColumns(run, kind === "time" ? times : metrics.filter(({ key }) => key === metric));
  const hasBusy = run.lanes.some(({ isIdle }, lane) => !isIdle && hasLane(filter, lane));
  /** @param {number} lane */
  const isShown = (lane) =>
    hasLane(filter, lane) &&
    (kind === "regions" ? valuesOf(lane).some(Boolean) : !hasBusy || !run.lanes[lane].isIdle);
  const lanes = [...run.lanes.keys()].filter(isShown);
  const hidden = run.lanes.filter((_, lane) => hasLane(filter, lane)).length - lanes.length;
  const titles = {
    time: "Wall time",
    functions: "Each function's own cost",
    regions: "Exclusive time in regions",
  };
  return [
    toolbar(
      choice("bars", kinds),
      kind === "metrics" &&
        menu(
          "metric",
          "Metric",
          metrics.map(({ key }) => [key, key]),
          metric,
        ),
      sums && [measureMenu(run, sums.measure), html("span", { class: "hint" }, basisText(sums))],
      hidden > 0 &&
        html(
          "span",
          { class: "hint" },
          `Left out: ${countText(hidden)} ${kind === "regions" ? "in no region" : "idle"}.`,
        ),
    ),
    !sums && unfilteredWarning(run, true),
    pane(
      "bars",
      Object.entries(titles).find(([key]) => key === kind)?.[1] ?? metric,
      stackedBars("lanes", {
        parts,
        rows: lanes.map((lane) => ({
          name: run.lanes[lane].name,
          values: valuesOf(lane),
          target: { lanes: lane },
        })),
        text,
      }),
    ),
    kind === "regions"
      ? pane(
          "lane-table",
          "Regions by rank and thread",
          tableView("regions", run.laneRegions, {
            keep: ({ lane }) => hasLane(filter, Number(lane)),
          }),
        )
      : pane(
          "lane-table",
          "Times and metrics over the whole run",
          tableView("lanes", run.laneTimes, { keep: (_, lane) => isShown(lane) }),
        ),
  ];
}
