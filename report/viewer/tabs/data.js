// Data structures beside the code that waits for them. Choosing on one side narrows the other.
import { currentFilter } from "../model/filter.js";
import { fileAndLine, whereFunctionIs } from "../model/run.js";
import { chosenId, setState } from "../model/state.js";
import { stallsBy, sumsOf } from "../model/sums.js";
import { button, html, link, message, noteList, pane, toolbar } from "../parts/dom.js";
import { basisText, chosenMeasure, measureMenu } from "../parts/filter_bar.js";
import { bytesText } from "../parts/format.js";
import { figureCell, grid, shareCell } from "../parts/grid.js";
/** @import { Run } from "../model/run.js" */
/** @import { Sums } from "../model/sums.js" */

const SHARES_HELP =
  "Waiting is the share of the cost that stalled on the data. Sampled also has the accesses that were served from the cache.";

/** @param {Bucket} bucket */
function isStructure({ kind }) {
  return kind !== "none";
}

/** @param {Bucket} bucket */
function bucketLabel({ name, variable }) {
  return variable && !name.startsWith(variable) ? `${variable} (${name})` : name;
}

/**
 * @param {Run} run
 * @param {Sums} sums
 * @param {number} chosenBucket
 * @param {number} chosenFunction
 */
function structuresGrid(run, sums, chosenBucket, chosenFunction) {
  const { bucket, node } = sums.measure.spots;
  const stalls = stallsBy(sums, (spot) =>
    isStructure(run.buckets[bucket[spot]]) &&
    (chosenFunction < 0 || run.functionOf[node[spot]] === chosenFunction)
      ? bucket[spot]
      : null,
  );
  if (stalls.length === 0) return message("No sample here was at an access to memory.");
  return grid({
    id: "structures",
    headings: ["waiting", "sampled", "size", "data structure"],
    rows: stalls.map(([id, { waiting, sampled }]) => {
      const { bytes, isSizeEstimated, kind } = run.buckets[id];
      return {
        key: String(id),
        name: bucketLabel(run.buckets[id]),
        aside: kind,
        figures: [
          shareCell(waiting, sums.measure.estimatedBuckets.includes(id) ? "~" : ""),
          shareCell(sampled),
          figureCell(bytes !== null && (isSizeEstimated ? "~" : "") + bytesText(bytes), bytes ?? 0),
        ],
      };
    }),
    selected: String(chosenBucket),
    select: (data) => setState({ data }),
  });
}

/**
 * Functions, each above its lines and loops.
 * @param {Run} run
 * @param {Sums} sums
 * @param {number} chosenBucket
 * @param {number} chosenFunction
 */
function waitingCodeGrid(run, sums, chosenBucket, chosenFunction) {
  const { bucket, node } = sums.measure.spots;
  const { places, nodes, loops, functions } = run.code;
  /** @param {number} spot */
  const counts = (spot) =>
    chosenBucket < 0 ? isStructure(run.buckets[bucket[spot]]) : bucket[spot] === chosenBucket;
  const byPlace = stallsBy(sums, (spot) => (counts(spot) ? nodes.place[node[spot]] : null));
  /** @param {number} place */
  const placeText = (place) =>
    [
      fileAndLine(run, { file: places.file[place], line: places.line[place] }),
      loops[places.loop[place]]?.name.replace(/.*, loop at/, "in the loop at"),
    ]
      .filter(Boolean)
      .join(" ") || "outside loops";
  return grid({
    id: "waiters",
    headings: ["waiting", "sampled", "function"],
    rows: stallsBy(sums, (spot) => (counts(spot) ? run.functionOf[node[spot]] : null)).map(
      ([id, stall], i) => ({
        key: String(id),
        name: functions[id].name,
        aside: whereFunctionIs(run, id),
        figures: [shareCell(stall.waiting), shareCell(stall.sampled)],
        startsOpen: i === 0,
        children: () =>
          byPlace
            .filter(([place]) => places.function[place] === id)
            .map(([place, { waiting, sampled }]) => ({
              key: `${id}.${place}`,
              name: placeText(place),
              figures: [shareCell(waiting), shareCell(sampled)],
            })),
      }),
    ),
    selected:
      places.function[chosenId("place", places.line)] === chosenFunction
        ? `${chosenFunction}.${chosenId("place", places.line)}`
        : String(chosenFunction),
    select: (key) => setState({ function: key.split(".")[0], place: key.split(".")[1] ?? null }),
    activate: (key) =>
      setState({
        tab: "source",
        function: key.split(".")[0],
        line: places.line[Number(key.split(".")[1])] ?? null,
      }),
  });
}

/**
 * @param {Run} run
 * @param {Sums} sums
 * @param {number} id
 */
function structureDetails(run, sums, id) {
  const { bucket, field } = sums.measure.spots;
  const stalls = stallsBy(sums, (spot) => (bucket[spot] === id ? field[spot] : null));
  const { site, kind } = run.buckets[id];
  const rows = stalls.map(([at, { waiting, sampled }]) => {
    const {
      name = "<unknown field>",
      type = "",
      offset = null,
      bytes = null,
    } = run.fields[at] ?? {};
    return html(
      "tr",
      {},
      shareCell(waiting),
      shareCell(sampled),
      [offset, bytes].map((number) => figureCell(number !== null && String(number), number ?? 0)),
      html(
        "td",
        { class: "name" },
        html("span", { class: "label" }, name),
        html("small", {}, ` ${type}`),
      ),
    );
  });
  return [
    stalls.some(([at]) => at >= 0) &&
      html(
        "table",
        { class: "grid", id: "fields" },
        html(
          "thead",
          {},
          html(
            "tr",
            {},
            ["waiting", "sampled", "offset", "bytes"].map((heading) =>
              html("th", { class: "figure" }, heading),
            ),
            html("th", { class: "name" }, "field"),
          ),
        ),
        html("tbody", {}, rows),
      ),
    noteList([
      site !== "" && `${kind === "heap" ? "Allocated by" : "From"} ${site}`,
      stalls.every(([at]) => at < 0) &&
        "No fields are known: they need elements that are structs, and for their names a build with -g.",
    ]),
  ];
}

/** @param {Run} run */
export function dataTab(run) {
  const isSampled = (/** @type {Measure} */ measure) => measure.kind === "sampled";
  const sums = sumsOf(run, chosenMeasure(run, isSampled, run.dataMeasure), currentFilter(run));
  const bucket = chosenId("data", run.buckets);
  const code = chosenId("function", run.code.functions);
  const dataName = bucket < 0 ? "data" : run.buckets[bucket].variable || run.buckets[bucket].name;
  return [
    toolbar(
      measureMenu(run, sums.measure, isSampled),
      bucket >= 0 && button("all-data", "All data", () => setState({ data: null })),
      code >= 0 && button("all-code", "All code", () => setState({ function: null })),
      code >= 0 && link("Its source", { tab: "source", line: null }),
      html(
        "span",
        { class: "hint" },
        sums.measure.isByLatency ? "Waiting is a share of the latency." : basisText(sums),
      ),
    ),
    html(
      "div",
      { class: "columns" },
      pane(
        "structures",
        code < 0 ? "Data structures" : `Data that ${run.code.functions[code].name} waits for`,
        structuresGrid(run, sums, bucket, code),
      ),
      pane("waiters", `Code that waits for ${dataName}`, waitingCodeGrid(run, sums, bucket, code)),
    ),
    bucket < 0
      ? pane(
          "details",
          "Select a structure for its fields, or a function for its structures",
          noteList([SHARES_HELP, ...sums.measure.dataNotes]),
        )
      : pane("details", `Fields of ${dataName}`, structureDetails(run, sums, bucket)),
  ];
}
