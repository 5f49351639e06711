// Three linked panes: a metric or pattern of waiting, its call tree, and the ranks and threads.
import { bottomUp, endOfHotPath, flat, topDown, trailTo } from "../model/branches.js";
import { currentFilter, hasLane, lanesOfGroups } from "../model/filter.js";
import { whereFunctionIs } from "../model/run.js";
import { chosenWord, setState, stateOf } from "../model/state.js";
import { sumByLane, sumsOf } from "../model/sums.js";
import { button, choice, html, link, message, pane, toolbar } from "../parts/dom.js";
import { basisText, chosenMeasure } from "../parts/filter_bar.js";
import { searchBox, searchTest } from "../parts/flame_graph.js";
import { amountCell, grid, shareCell } from "../parts/grid.js";
/** @import { Branch } from "../model/branches.js" */
/** @import { Filter } from "../model/filter.js" */
/** @import { Run } from "../model/run.js" */
/** @import { Sums } from "../model/sums.js" */
/** @import { GridRow } from "../parts/grid.js" */

const ARRANGEMENTS = ["top-down", "bottom-up", "flat"];
const KIND_NOTES = {
  sampled: "sampled",
  counted: "counted",
  calls: "in calls",
  waits: "from the trace",
};

/**
 * @param {Run} run
 * @param {Measure} current
 * @param {Filter} filter
 */
function measuresGrid(run, current, filter) {
  /** @type {GridRow[][]} */
  const levels = [[]];
  /** @type {string[]} */
  const keys = [];
  run.measures.forEach((measure, id) => {
    const above = levels[measure.depth - 1]?.at(-1);
    const weights =
      filter.hasSpan || filter.lanes
        ? [...sumByLane(run, measure, filter, null)]
        : measure.spots.weight;
    const children = (levels[measure.depth + 1] = /** @type {GridRow[]} */ ([]));
    levels[measure.depth].push({
      key: (keys[id] = above ? `${above.key}.${id}` : String(id)),
      name: measure.name,
      aside: above ? "" : KIND_NOTES[measure.kind],
      figures: [
        amountCell(
          measure,
          weights.reduce((sum, weight) => sum + weight, 0),
        ),
      ],
      children: () => children,
      startsOpen: measure.kind === "waits",
    });
  });
  return grid({
    id: "measures",
    headings: ["total", "metric"],
    rows: levels[0],
    selected: keys[run.measures.indexOf(current)],
    select: (key) => setState({ measure: key.replace(/.*\./, "") }),
  });
}

/**
 * @param {Run} run
 * @param {Sums} sums
 * @param {Branch[]} branches
 * @param {string} arrangement
 * @returns {GridRow[]}
 */
function branchRows(run, sums, branches, arrangement) {
  return branches.map((branch) => ({
    key: branch.key,
    name: branch.name,
    aside: whereFunctionIs(run, branch.id),
    get figures() {
      const [total, self] = [branch.total, branch.self].map((weight) =>
        shareCell(weight / sums.whole),
      );
      if (arrangement === "flat") return [amountCell(sums.measure, branch.self), self, total];
      return [
        amountCell(sums.measure, branch.total),
        total,
        ...(arrangement === "top-down" ? [self] : []),
      ];
    },
    children: () => branchRows(run, sums, branch.children(), arrangement),
  }));
}

/**
 * @param {Run} run
 * @param {Sums} sums
 * @param {Branch | undefined} branch
 */
function lanesGrid(run, { measure, filter }, branch) {
  const weights = sumByLane(run, measure, filter, branch?.nodes() ?? null);
  const groups = run.groups.map(({ name, host }, id) => ({
    id,
    name,
    host,
    weight: 0,
    lanes: /** @type {number[]} */ ([]),
  }));
  run.lanes.forEach(({ group, isIdle }, lane) => {
    if (!hasLane(filter, lane) || (isIdle && weights[lane] === 0)) return;
    groups[group].weight += weights[lane];
    groups[group].lanes.push(lane);
  });
  const shown = groups.filter(({ lanes }) => lanes.length > 0);
  const most = shown.reduce((high, { weight }) => Math.max(high, weight), 0) || 1;
  if (shown.length > 32) shown.sort((a, b) => b.weight - a.weight);
  return grid({
    id: "lanes",
    headings: [measure.isInSeconds ? "time" : "events", "rank or thread"],
    rows: shown.map(({ id, name, host, weight, lanes }) => ({
      key: String(id),
      name,
      aside: host,
      get figures() {
        return [amountCell(measure, weight, weight / most)];
      },
      startsOpen: shown.length <= 4,
      children: () =>
        (lanes.length < 2 ? [] : lanes).map((lane) => ({
          key: `${id}.${lane}`,
          name: run.lanes[lane].shortName,
          figures: [amountCell(measure, weights[lane], weights[lane] / most)],
        })),
    })),
    selected: stateOf("lane"),
    select: (lane) => setState({ lane }),
    activate: (key) =>
      setState({ lanes: key.split(".")[1] ?? lanesOfGroups(run, (_, id) => id === Number(key)) }),
  });
}

/** @param {Run} run */
export function callsTab(run) {
  const sums = sumsOf(run, chosenMeasure(run), currentFilter(run));
  const arrangement = chosenWord("arrange", ARRANGEMENTS);
  const matches = searchTest();
  const isTopDown = arrangement === "top-down";
  const roots = (isTopDown ? topDown : arrangement === "flat" ? flat : bottomUp)(run, sums).filter(
    ({ name }) => isTopDown || !matches || matches(name),
  );
  const branch = trailTo(roots, stateOf("path")).at(-1);
  /** @param {Branch} start */
  const hotEnd = (start) => {
    const end = endOfHotPath(start);
    return end === start && start.children().length > 0 ? endOfHotPath(start.children()[0]) : end;
  };
  const rows = branchRows(run, sums, roots, arrangement);
  // The way down to where the cost first divides is open from the start.
  const openTo = isTopDown && roots.length > 0 ? `${endOfHotPath(roots[0], 0.8).key}.` : "";
  const amount = sums.measure.isInSeconds ? "time" : "events";
  const shares =
    { "top-down": ["total", "self"], "bottom-up": ["self"], flat: ["self", "total"] }[
      arrangement
    ] ?? [];
  return [
    toolbar(
      choice("arrange", ARRANGEMENTS, { path: null }),
      arrangement !== "flat" &&
        roots.length > 0 &&
        button("hot-path", "Hot path", () => setState({ path: hotEnd(branch ?? roots[0]).key }), {
          title: "Follow the heaviest call from the selected one (H)",
        }),
      !isTopDown && searchBox(),
      branch && link("Its source", { tab: "source", function: branch.id, line: null }),
      branch && link("Its data", { tab: "data", function: branch.id, data: null }),
      html("span", { class: "hint" }, basisText(sums)),
    ),
    html(
      "div",
      { class: "columns" },
      pane("measures", "Metric", measuresGrid(run, sums.measure, sums.filter)),
      pane(
        "calls",
        "Call tree",
        roots.length === 0
          ? message("Nothing falls here.")
          : grid({
              id: "calls",
              headings: [amount, ...shares, "function"],
              rows,
              openTo,
              selected: branch?.key ?? "",
              select: (path) => setState({ path }),
              activate: (key) =>
                setState({ tab: "source", function: key.replace(/.*\./, ""), line: null }),
            }),
      ),
      pane(
        "lanes",
        branch ? `Where ${branch.name} ran` : "Ranks and threads",
        lanesGrid(run, sums, branch),
        html("p", { class: "hint" }, "Double-click one, or press Enter, to keep only that."),
      ),
    ),
  ];
}
