// Any metric on the ranks' Cartesian grid, or on their hosts.
import { nodesOfFunction } from "../model/branches.js";
import { chosenGroups, currentFilter, hasLane, lanesOfGroups } from "../model/filter.js";
import { chosenId, chosenWord, setState, stateOf } from "../model/state.js";
import { sumByLane } from "../model/sums.js";
import { button, html, menu, noteList, pane, toolbar } from "../parts/dom.js";
import { chosenMeasure, unfilteredWarning } from "../parts/filter_bar.js";
import { amountOf, countText, secondsText, typedText } from "../parts/format.js";
import { heatMap } from "../parts/heat_map.js";
import { rowsOf } from "../parts/table.js";
import { laneMetrics } from "./ranks.js";
/** @import { Filter } from "../model/filter.js" */
/** @import { Run } from "../model/run.js" */

/**
 * @typedef {object} Layout
 * @property {string} name
 * @property {string[]} columns
 * @property {string[]} rows
 * @property {{group: number, x: number, y: number}[]} places
 */

/**
 * The two longest dimensions run down and across, and further ones repeat those planes across.
 * @param {Run} run
 * @returns {Layout[]}
 */
function cartesianLayouts(run) {
  const all = rowsOf(run.tables.topology);
  /** @type {Map<number, number>} */
  const groupOfRank = new Map();
  run.groups.forEach(({ firstRank, lastRank }, id) => {
    for (let rank = firstRank ?? 0; rank <= (lastRank ?? 0); rank++) groupOfRank.set(rank, id);
  });
  return [...new Set(all.map(({ topology }) => topology))].map((topology) => {
    const members = all.filter((row) => row.topology === topology);
    const sizes = String(members[0].grid).split("x").map(Number);
    const [down, ...across] = [...sizes.keys()].sort(
      (a, b) => Number(sizes[a] === 1) - Number(sizes[b] === 1),
    );
    const isLine = across.every((dimension) => sizes[dimension] === 1);
    const inRow = (isLine ? [down] : across).reverse();
    const width = inRow.reduce((product, dimension) => product * sizes[dimension], 1);
    const columns = Array(width).fill("");
    const places = members.map(({ rank, coordinates }) => {
      const at = String(coordinates).split(",").map(Number);
      const x = inRow.reduce((sum, dimension) => sum * sizes[dimension] + at[dimension], 0);
      columns[x] = at
        .map((number, dimension) => (inRow.includes(dimension) || isLine ? number : "*"))
        .join(",");
      return { group: groupOfRank.get(Number(rank)) ?? -1, x, y: isLine ? 0 : at[down] };
    });
    const rows = isLine ? [""] : Array.from({ length: sizes[down] }, (_, y) => String(y));
    return { name: `grid ${Number(topology) + 1}: ${members[0].grid}`, columns, rows, places };
  });
}

/**
 * A row for each host, or several if it has many ranks.
 * @param {Run} run
 * @returns {Layout}
 */
function hostLayout(run) {
  /** @type {Map<string, number[]>} */
  const byHost = new Map(run.groups.map(({ host }) => [host, []]));
  run.groups.forEach(({ host }, id) => byHost.get(host)?.push(id));
  const most = Math.max(...[...byHost.values()].map(({ length }) => length));
  const width = Math.min(
    most,
    Math.max(16, 2 ** Math.ceil(Math.log2(Math.sqrt(2 * run.groups.length)))),
  );
  /** @type {Layout} */
  const layout = { name: "hosts", columns: Array(width).fill(""), rows: [], places: [] };
  for (const [host, groups] of byHost) {
    groups.forEach((group, i) => {
      if (i % width === 0) layout.rows.push(i === 0 ? host : "");
      layout.places.push({ group, x: i % width, y: layout.rows.length - 1 });
    });
  }
  return layout;
}

/**
 * A column of the lanes' table by group: the sum if it is a time, or else the busiest thread's.
 * @param {Run} run
 * @param {Filter} filter
 * @param {Column} column
 */
function columnByGroup(run, filter, column) {
  const values = run.groups.map(() => 0);
  const busiest = run.groups.map(() => -1);
  rowsOf(run.laneTimes).forEach((row, lane) => {
    const { group, isIdle } = run.lanes[lane];
    if (isIdle || !hasLane(filter, lane)) return;
    if (column.type === "seconds") values[group] += Number(row[column.key]);
    else if (Number(row.cpu_seconds) > busiest[group]) values[group] = Number(row[column.key]);
    busiest[group] = Math.max(busiest[group], Number(row.cpu_seconds));
  });
  return values;
}

/** @param {Run} run */
export function topologyTab(run) {
  const filter = currentFilter(run);
  const layouts = [...cartesianLayouts(run), hostLayout(run)];
  const names = layouts.map(({ name }) => name);
  const layout = layouts[names.indexOf(chosenWord("layout", names))];
  const metrics = laneMetrics(run);
  const column = metrics.find(({ key }) => key === stateOf("paint"));
  const measure = run.measures[chosenId("paint", run.measures)] ?? chosenMeasure(run);
  const code = column ? -1 : chosenId("function", run.code.functions);
  const values = column ? columnByGroup(run, filter, column) : run.groups.map(() => 0);
  if (!column) {
    sumByLane(run, measure, filter, code < 0 ? null : nodesOfFunction(run, code)).forEach(
      (weight, lane) => (values[run.lanes[lane].group] += amountOf(measure, weight)),
    );
  }
  /** @type {[string | number, string][]} */
  const options = run.measures.map(({ name, depth }, id) => [id, "\u2003".repeat(depth) + name]);
  for (const { key } of metrics) options.push([key, key]);
  const chosen = chosenGroups(run, filter);
  const cells = layout.places
    .filter(({ group }) => chosen.has(group))
    .map(({ group, x, y }) => ({
      x,
      y,
      value: values[group],
      label: run.groups[group].name,
      about: `${run.groups[group].name} on ${run.groups[group].host}`,
      choose: () => setState({ lanes: lanesOfGroups(run, (_, id) => id === group) }),
    }));
  const title =
    (column?.key ?? measure.name) + (code < 0 ? "" : ` in ${run.code.functions[code].name}`);
  return [
    toolbar(
      menu("paint", "Metric", options, column?.key ?? run.measures.indexOf(measure)),
      layouts.length > 1 &&
        menu(
          "layout",
          "Layout",
          names.map((name) => [name, name]),
          layout.name,
        ),
      code >= 0 && button("all-code", "All code", () => setState({ function: null })),
    ),
    column && unfilteredWarning(run, true),
    pane(
      "topology",
      `${title}, on ${layout.name}`,
      heatMap("topology", {
        ...layout,
        cells,
        text: column
          ? (value) => typedText(column.type, value)
          : measure.isInSeconds
            ? secondsText
            : countText,
        width: innerWidth - 80,
        height: innerHeight - 300,
      }),
      noteList([
        layouts.length === 1 &&
          "The program made no Cartesian communicator, so ranks are laid out by host.",
      ]),
    ),
    html("p", { class: "hint" }, "Select a function under Source or Data to see only its part."),
  ];
}
