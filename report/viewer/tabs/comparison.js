// The views of several runs: side by side, and for two, what changed.
import { chosenWord } from "../model/state.js";
import { stackedBars } from "../parts/bars.js";
import { CATEGORY_COLOURS, REST_COLOUR, legend, tint } from "../parts/colours.js";
import { choice, html, pane } from "../parts/dom.js";
import { flameGraph } from "../parts/flame_graph.js";
import { secondsText } from "../parts/format.js";
import { cellText, rowsOf, tableView } from "../parts/table.js";
import { card, labelledLines } from "./summary.js";
import { viewList } from "./tables.js";
/** @import { Row } from "../parts/table.js" */

/** @typedef {{key: string, name: string, total: number, row: Row, children: () => Changed[]}} Changed */

const SIDES = ["after", "before"];
const [SHRANK_COLOUR, GREW_COLOUR] = [CATEGORY_COLOURS[0], CATEGORY_COLOURS[5]];

/** @param {ComparisonData} data */
export function runsTab({ runs, functions }) {
  const parts = runs.columns.filter(
    ({ key }) => key.endsWith("_seconds") && key !== "wall_seconds",
  );
  const rows = rowsOf(runs).map((row) => ({
    name: String(row.name),
    values: parts.map(({ key }) => Number(row[key])),
  }));
  return [
    html(
      "div",
      { class: "scroll sheet", id: "scroll-runs" },
      card("Runs", tableView("runs", runs)),
      parts.length > 0 &&
        card(
          "Time of all workers, which stays level if scaling is perfect",
          stackedBars("runs", {
            parts: parts.map(({ heading }) => heading),
            rows,
            text: secondsText,
          }),
        ),
      card("Each function's own cost", tableView("functions", functions)),
    ),
  ];
}

/** @param {ComparisonData} data */
export function differenceTab({ differences }) {
  const views = Object.keys(differences).filter((view) => view !== "tree");
  const view = chosenWord("table", views);
  /** @param {string} name */
  const marked = (name) =>
    rowsOf(differences[name].table).filter(({ significant }) => significant).length;
  return [
    html(
      "div",
      { class: "columns" },
      viewList(
        "marked",
        views.map((name) => [name, marked(name)]),
      ),
      pane(
        "table",
        `stallprof diff --view ${view}`,
        labelledLines(differences[view].lines),
        tableView(view, differences[view].table),
      ),
    ),
  ];
}

/**
 * @param {Table} tree
 * @param {string} side The run whose costs are the widths.
 */
function changedRoots(tree, side) {
  /** @type {Changed[][]} */
  const levels = [[]];
  for (const row of rowsOf(tree)) {
    const depth = Number(row.depth);
    const above = levels[depth - 1]?.at(-1);
    const children = (levels[depth + 1] = /** @type {Changed[]} */ ([]));
    levels[depth].push({
      key: (above ? `${above.key}.` : "") + levels[depth].length,
      name: String(row.name),
      total: Number(row[side]),
      row,
      children: () => children.toSorted((a, b) => b.total - a.total),
    });
  }
  return levels[0].sort((a, b) => b.total - a.total);
}

/** @param {Row} row */
function changeColour({ significant, change, difference }) {
  if (!significant) return tint(REST_COLOUR, 0.3);
  const size = Math.min(Math.abs(Number(change ?? 1)), 1);
  return tint(Number(difference) > 0 ? GREW_COLOUR : SHRANK_COLOUR, 0.4 + 0.35 * size);
}

/** @param {ComparisonData} data */
export function changeFlameTab({
  differences: {
    tree: { table },
  },
  names,
}) {
  const side = chosenWord("widths", SIDES);
  return flameGraph({
    roots: changedRoots(table, side),
    colour: ({ row }) => changeColour(row),
    describe: ({ name, row }) => {
      const [before, after, change] = table.columns
        .slice(1, 4)
        .map((column) => cellText(row, column));
      return `${before} to ${after} (${change}, ${row.significant ? "beyond" : "within"} the error): ${name}`;
    },
    controls: [
      html("label", {}, "Widths", choice("widths", SIDES)),
      html(
        "span",
        { class: "hint" },
        `From ${names[0]} to ${names[1]}. What is gone shows only with the widths of before.`,
      ),
    ],
    key: legend([
      [tint(GREW_COLOUR, 0.7), "grew"],
      [tint(SHRANK_COLOUR, 0.7), "shrank"],
      [tint(REST_COLOUR, 0.3), "within the error"],
    ]),
  });
}
