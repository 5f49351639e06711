// The views of `stallprof report`, as they are.
import { chosenRanks, currentFilter } from "../model/filter.js";
import { chosenWord, setState } from "../model/state.js";
import { choice, html, pane } from "../parts/dom.js";
import { unfilteredWarning } from "../parts/filter_bar.js";
import { figureCell, grid } from "../parts/grid.js";
import { countText } from "../parts/format.js";
import { tableView } from "../parts/table.js";
import { codeTarget, dataTarget } from "../parts/targets.js";
/** @import { Run } from "../model/run.js" */

const COLUMN_SETS = ["main columns", "all columns"];
const CODE_VIEWS = ["functions", "lines", "loops", "accesses"];
const DATA_VIEWS = ["data", "fields", "sharing", "placement", "heap"];

/**
 * A list of views, with a figure for each, of which the state `table` names one.
 * @param {string} heading
 * @param {[string, number][]} views
 */
export function viewList(heading, views) {
  return pane(
    "views",
    "Views",
    grid({
      id: "views",
      headings: [heading, "view"],
      rows: views.map(([name, count]) => ({
        key: name,
        name,
        figures: [figureCell(count > 0 && countText(count), count)],
      })),
      selected: chosenWord(
        "table",
        views.map(([name]) => name),
      ),
      select: (table) => setState({ table }),
    }),
  );
}

/** @param {Run} run */
export function tablesTab(run) {
  const name = chosenWord("table", Object.keys(run.tables));
  const table = run.tables[name];
  const filter = currentFilter(run);
  const ranks = chosenRanks(run, filter);
  const rankKeys =
    run.groups[0]?.firstRank === null
      ? []
      : ["rank", "from_rank", "to_rank"].filter((key) =>
          table.columns.some((column) => column.key === key),
        );
  const target = CODE_VIEWS.includes(name)
    ? codeTarget
    : DATA_VIEWS.includes(name)
      ? dataTarget
      : null;
  return [
    unfilteredWarning(run, rankKeys.length > 0),
    html(
      "div",
      { class: "columns" },
      viewList(
        "rows",
        Object.entries(run.tables).map(([view, { rows }]) => [view, rows.length]),
      ),
      pane(
        "table",
        [html("span", {}, `stallprof report --view ${name}`), choice("columns", COLUMN_SETS)],
        tableView(name, table, {
          keep: (row) =>
            !filter.lanes ||
            rankKeys.length === 0 ||
            rankKeys.some((key) => ranks.has(Number(row[key]))),
          target: (row) => target?.(run, row) ?? null,
          hasAllColumns: chosenWord("columns", COLUMN_SETS) === COLUMN_SETS[1],
        }),
      ),
    ),
  ];
}
