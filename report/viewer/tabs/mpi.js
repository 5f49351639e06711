// Who sends how much to whom, in what sizes, and from which calls.
import { chosenRanks, currentFilter, lanesOfRanks } from "../model/filter.js";
import { chosenWord, setState } from "../model/state.js";
import { stackedBars } from "../parts/bars.js";
import { CATEGORY_COLOURS } from "../parts/colours.js";
import { choice, html, message, noteList, pane, toolbar } from "../parts/dom.js";
import { unfilteredWarning } from "../parts/filter_bar.js";
import { bytesText, countText } from "../parts/format.js";
import { heatMap } from "../parts/heat_map.js";
import { rowsOf, tableView } from "../parts/table.js";
/** @import { Run } from "../model/run.js" */
/** @import { HeatCell } from "../parts/heat_map.js" */

const TRAFFIC_KEYS = ["bytes", "count"];
const MOST_CELLS_ACROSS = 256;

/**
 * @param {Run} run
 * @param {string} key
 */
function matrixMap(run, key) {
  const filter = currentFilter(run);
  const all = rowsOf(run.matrix);
  const ranks =
    1 +
    all.reduce(
      (last, row) => Math.max(last, Number(row.from_rank), Number(row.to_rank)),
      run.groups.at(-1)?.lastRank ?? 0,
    );
  const block = run.matrixBlock * Math.ceil(ranks / run.matrixBlock / MOST_CELLS_ACROSS);
  const chosen = new Set(
    [...chosenRanks(run, filter)].map((rank) => Math.floor(rank / run.matrixBlock)),
  );
  /** @param {number} at */
  const range = (at) => [at * block, Math.min((at + 1) * block, ranks) - 1];
  /** @param {number} at */
  const label = (at) => (block === 1 ? `rank ${at}` : `ranks ${range(at).join("-")}`);
  /** @type {Map<string, HeatCell>} */
  const cells = new Map();
  for (const row of all) {
    const ends = [Number(row.from_rank), Number(row.to_rank)];
    if (!ends.some((rank) => chosen.has(Math.floor(rank / run.matrixBlock)))) continue;
    const [y, x] = ends.map((rank) => Math.floor(rank / block));
    const cell = cells.get(`${x} ${y}`) ?? {
      x,
      y,
      value: 0,
      about: `From ${label(y)} to ${label(x)}`,
      choose: () => setState({ lanes: lanesOfRanks(run, [range(y), range(x)]) }),
    };
    cell.value += Number(row[key]) + Number(row[`one_sided_${key}`]);
    cells.set(`${x} ${y}`, cell);
  }
  const labels = Array.from({ length: Math.ceil(ranks / block) }, (_, at) => String(at * block));
  return [
    heatMap("matrix", {
      cells: [...cells.values()],
      columns: labels,
      rows: labels,
      text: key === "bytes" ? bytesText : countText,
      width: innerWidth * 0.4 - 60,
      height: Math.max(innerHeight * 0.62 - 220, 200),
    }),
    noteList([
      block > 1 && `Each cell is the sum over ${block} by ${block} ranks.`,
      ...run.matrix.notes,
    ]),
  ];
}

/**
 * @param {Table} messages
 * @param {string} key
 */
function sizeBars(messages, key) {
  const rows = rowsOf(messages);
  /** @param {Cell} call */
  const sumOf = (call) =>
    rows.reduce((sum, row) => sum + (row.call === call ? Number(row[key]) : 0), 0);
  const calls = [...new Set(rows.map(({ call }) => String(call)))].sort(
    (a, b) => sumOf(b) - sumOf(a),
  );
  const parts =
    calls.length > CATEGORY_COLOURS.length
      ? [...calls.slice(0, CATEGORY_COLOURS.length), "other calls"]
      : calls;
  const sizes = [...new Set(rows.map((row) => Number(row.up_to_bytes)))].sort((a, b) => a - b);
  return stackedBars("sizes", {
    parts,
    rows: sizes.map((size) => {
      const values = parts.map(() => 0);
      for (const row of rows.filter(({ up_to_bytes: own }) => own === size)) {
        values[Math.min(calls.indexOf(String(row.call)), parts.length - 1)] += Number(row[key]);
      }
      const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 3);
      return {
        name:
          size === 0
            ? "empty"
            : `up to ${size / 1024 ** power} ${["B", "KiB", "MiB", "GiB"][power]}`,
        values,
      };
    }),
    text: key === "bytes" ? bytesText : countText,
  });
}

/** @param {Run} run */
export function mpiTab(run) {
  const { mpi, messages } = run.tables;
  const key = chosenWord("traffic", TRAFFIC_KEYS);
  const ofAll = currentFilter(run).lanes ? ", of all ranks" : "";
  return [
    toolbar(choice("traffic", TRAFFIC_KEYS)),
    unfilteredWarning(run, true),
    html(
      "div",
      { class: "columns" },
      pane(
        "matrix",
        "Sent by the rank of each row to that of each column",
        run.matrix.rows.length > 0 ? matrixMap(run, key) : message("No rank sent to one other."),
      ),
      pane(
        "sizes",
        `Message sizes${ofAll}`,
        sizeBars(messages, key),
        noteList([
          "A message counts in the call that sent it, and again in the one that received it.",
        ]),
      ),
    ),
    pane("mpi", `Calls${ofAll}`, tableView("mpi", mpi)),
  ];
}
