// A function's source, with the cost of each line and loop and the data that each line waits for.
import { flat } from "../model/branches.js";
import { currentFilter } from "../model/filter.js";
import { whereFunctionIs } from "../model/run.js";
import { chosenId, setState, stateOf } from "../model/state.js";
import { costsBy, stallsBy, sumsOf } from "../model/sums.js";
import { html, link, message, noteList, pane, toolbar } from "../parts/dom.js";
import { basisText, chosenMeasure, measureMenu } from "../parts/filter_bar.js";
import { searchBox, searchTest } from "../parts/flame_graph.js";
import { grid, shareCell } from "../parts/grid.js";
import { rowsOf } from "../parts/table.js";
/** @import { Run } from "../model/run.js" */
/** @import { Sums } from "../model/sums.js" */
/** @import { Child } from "../parts/dom.js" */

const LINES_AROUND = 4;
const LONGEST_GAP = 60;
const NOTABLE_WAIT = 0.005;

/**
 * @param {Sums} sums
 * @param {{self: number, total: number} | undefined} cost
 * @param {import("../parts/dom.js").Attributes} attributes
 * @param {Child} number
 * @param {Child[]} text
 */
function listingRow(sums, cost, attributes, number, text) {
  return html(
    "tr",
    attributes,
    shareCell((cost?.self ?? 0) / sums.whole),
    shareCell((cost?.total ?? 0) / sums.whole),
    html("td", { class: "figure number" }, number),
    html("td", { class: "code" }, text),
  );
}

/**
 * A row for each loop that was written in the function.
 * @param {Run} run
 * @param {Sums} sums
 * @param {number} id
 */
function loopRows(run, sums, id) {
  const { loops, places, nodes } = run.code;
  const costs = costsBy(run, sums, (node) => {
    const around = [];
    for (let loop = places.loop[nodes.place[node]]; loop >= 0; loop = loops[loop].parent)
      around.push(loop);
    return around;
  });
  const facts = new Map(rowsOf(run.tables.loops).map((row) => [row.name, row]));
  return [...costs]
    .filter(([loop]) => loops[loop].function === id)
    .map(([loop, cost]) => {
      const { name, file, line } = loops[loop];
      const { vector, pattern, stride } = facts.get(name) ?? {};
      const access = pattern === "strided" && stride ? `strided by ${stride}` : pattern;
      const text = [
        name.replace(/.*, loop at/, "loop at"),
        vector,
        access && `main access ${access}`,
      ]
        .filter(Boolean)
        .join(" · ");
      return {
        file,
        line,
        total: cost.total,
        row: listingRow(sums, cost, { class: "loop" }, "↻", [text]),
      };
    })
    .sort((a, b) => b.total - a.total);
}

/**
 * The lines to show: those with a cost, and what lies between or around them.
 * @param {number[]} costly
 * @param {Map<number, string>} text
 */
function linesToShow(costly, text) {
  const shown = new Set(costly);
  [...shown]
    .sort((a, b) => a - b)
    .forEach((line, i, all) => {
      const from =
        i === 0 ? line : line - all[i - 1] <= LONGEST_GAP ? all[i - 1] : line - LINES_AROUND;
      for (let at = from; at <= line + LINES_AROUND; at++) if (text.has(at)) shown.add(at);
    });
  return [...shown].sort((a, b) => a - b);
}

/**
 * @param {Run} run
 * @param {Sums} sums
 * @param {number} id
 */
function listing(run, sums, id) {
  const { places, nodes, functions, files } = run.code;
  const { node: nodeOf, bucket: bucketOf } = sums.measure.spots;
  /** @param {number} node */
  const lineKey = (node) => `${places.file[nodes.place[node]]} ${places.line[nodes.place[node]]}`;
  const costs = costsBy(run, sums, (node) => (run.functionOf[node] === id ? [lineKey(node)] : []));
  const stalls = stallsBy(sums, (spot) =>
    run.functionOf[nodeOf[spot]] === id &&
    !["none", "unknown"].includes(run.buckets[bucketOf[spot]]?.kind ?? "none")
      ? `${lineKey(nodeOf[spot])} ${bucketOf[spot]}`
      : null,
  ).filter(([, { waiting }]) => waiting >= NOTABLE_WAIT);
  const loops = loopRows(run, sums, id);
  const spots = [
    ...[...costs.keys()].map((key) => key.split(" ").map(Number)),
    ...loops.map(({ file, line }) => [file, line]),
  ];
  const hottest = [...costs].sort(([, a], [, b]) => b.self - a.self || b.total - a.total)[0]?.[0];
  /** @type {string[]} */
  const notes = [];
  const rows = [...new Set(spots.map(([file]) => file))].flatMap((file) => {
    const source = run.sources?.find((entry) => entry.file === file);
    const text = new Map(source?.lines);
    const costly = spots.filter((spot) => spot[0] === file).map(([, line]) => line);
    if (file === functions[id].file && text.has(functions[id].line))
      costly.push(functions[id].line);
    notes.push(
      ...(file < 0
        ? ["Lines need a build with -g. Loops are found without it, and named by address."]
        : run.sources
          ? (source?.notes ?? [])
          : ["This page was made with --no-source."]),
    );
    const heading =
      file >= 0 && html("tr", { class: "file" }, html("td", { colspan: 4 }, files[file]));
    return [
      heading,
      ...linesToShow(costly, text).flatMap((line, i, all) => {
        const key = `${file} ${line}`;
        const waits = stalls
          .filter(([at]) => at.startsWith(`${key} `))
          .slice(0, 2)
          .map(([at]) => {
            const bucket = Number(at.slice(key.length));
            return link(`waits for ${run.buckets[bucket].variable || run.buckets[bucket].name}`, {
              tab: "data",
              data: bucket,
              function: null,
            });
          });
        const isChosen = stateOf("line")
          ? stateOf("line") === String(line)
          : key === hottest && line > 0;
        return [
          i > 0 &&
            line > all[i - 1] + 1 &&
            text.size > 0 &&
            html("tr", { class: "gap" }, html("td", { colspan: 4 }, "⋮")),
          ...loops.filter((loop) => loop.file === file && loop.line === line).map(({ row }) => row),
          listingRow(
            sums,
            costs.get(key),
            {
              id: isChosen ? "selected-line" : null,
              "data-line": line,
              "data-place": `${id} ${key}`,
            },
            line > 0 && String(line),
            [text.get(line) ?? (line > 0 ? "" : "all its code with no line"), ...waits],
          ),
        ];
      }),
    ];
  });
  return [
    noteList([...new Set(notes)]),
    html(
      "table",
      { class: "grid listing", id: "listing" },
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          ["self", "total", "line"].map((heading) => html("th", { class: "figure" }, heading)),
          html("th", { class: "name" }, "source"),
        ),
      ),
      html("tbody", {}, rows),
    ),
  ];
}

/** @param {Run} run */
export function sourceTab(run) {
  const sums = sumsOf(run, chosenMeasure(run), currentFilter(run));
  const matches = searchTest();
  const branches = flat(run, sums);
  const id = chosenId("function", run.code.functions, branches[0]?.id ?? -1);
  if (id < 0) return [message("No samples fall here.")];
  return [
    toolbar(
      searchBox(),
      measureMenu(run, sums.measure),
      link("Its callers", { tab: "calls", arrange: "bottom-up", path: id }),
      link("Its data", { tab: "data", function: id, data: null }),
      html("span", { class: "hint" }, basisText(sums)),
    ),
    html(
      "div",
      { class: "columns" },
      pane(
        "functions",
        "Functions",
        grid({
          id: "functions",
          headings: ["self", "function"],
          rows: branches
            .filter(({ name }) => !matches || matches(name))
            .map((branch) => ({
              key: branch.key,
              name: branch.name,
              aside: whereFunctionIs(run, branch.id),
              get figures() {
                return [shareCell(branch.self / sums.whole)];
              },
            })),
          selected: String(id),
          select: (key) => setState({ function: key, line: null }),
        }),
      ),
      pane(
        "listing",
        run.code.functions[id].name,
        branches.some((branch) => branch.id === id)
          ? listing(run, sums, id)
          : message("This function has no cost here."),
      ),
    ),
  ];
}
