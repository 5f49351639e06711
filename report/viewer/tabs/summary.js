// The first screen.
import { CATEGORY_COLOURS, categoryColour } from "../parts/colours.js";
import { html, link, noteList } from "../parts/dom.js";
import { unfilteredWarning } from "../parts/filter_bar.js";
import { tableView } from "../parts/table.js";
import { codeTarget, dataTarget } from "../parts/targets.js";
/** @import { Run } from "../model/run.js" */
/** @import { Child } from "../parts/dom.js" */

const KEYS_HELP =
  "Keys: 1-9, [ and ] change the view; Tab and the arrows move; Enter opens; / finds; " +
  "H follows the hot path; T changes the theme; Esc zooms out or clears the selection.";

/**
 * Lines of the first screen, each with its first word set apart. Percentages of a whole get a bar.
 * @param {string[]} lines
 */
export function labelledLines(lines) {
  return html(
    "dl",
    {},
    lines.flatMap((line) => {
      const [, label, text] = /^(\S+)\s+(.*)$/s.exec(line) ?? [];
      const parts = text.split(", ");
      const isSplit =
        parts.length <= CATEGORY_COLOURS.length && parts.every((part) => /^\d+% /.test(part));
      const style = (/** @type {number} */ i) => `background:${categoryColour(i)}`;
      return [
        html("dt", {}, label),
        html(
          "dd",
          {},
          !isSplit
            ? text
            : [
                html(
                  "span",
                  { class: "stack" },
                  parts.map((part, i) =>
                    html("i", { style: `width:${parseInt(part)}%;${style(i)}` }),
                  ),
                ),
                html(
                  "span",
                  { class: "legend" },
                  parts.map((part, i) => html("span", {}, html("i", { style: style(i) }), part)),
                ),
              ],
        ),
      ];
    }),
  );
}

/**
 * @param {Run} run
 * @param {string} view Of the report.
 * @returns {import("../model/state.js").StateChange}
 */
function findingTarget(run, view) {
  const waits = run.measures.findIndex(({ kind }) => kind === "waits");
  if (view === "waits" && waits >= 0) return { tab: "timeline" };
  if (view === "data" || view === "fields")
    return dataTarget(run, { name: run.summary.data.rows[0]?.[0] }) ?? { tab: "data" };
  return view === "mpi" ? { tab: "ranks" } : { tab: "tables", table: view };
}

/**
 * @param {string} title
 * @param {Child | Child[]} content
 */
export function card(title, content) {
  return html("section", { class: "card" }, html("h2", {}, title), content);
}

/** @param {Run} run */
export function summaryTab(run) {
  const { headline, lines, findings, data, code, mpi, regions, notes } = run.summary;
  return [
    unfilteredWarning(run, false),
    html(
      "div",
      { class: "scroll sheet", id: "scroll-summary" },
      html(
        "section",
        { class: "card" },
        html("p", { class: "headline" }, headline),
        html("p", { class: "command", title: run.command }, run.command),
        labelledLines(lines),
      ),
      findings.map(({ text, view }) =>
        html("p", { class: "finding" }, `${text} `, link("Show me", findingTarget(run, view))),
      ),
      data.rows.length > 0 &&
        card(
          "Data that it waits for",
          tableView("data", data, { target: (row) => dataTarget(run, row) }),
        ),
      code.rows.length > 0 &&
        card("Code", tableView("code", code, { target: (row) => codeTarget(run, row) })),
      mpi.rows.length > 0 &&
        card("MPI calls", tableView("mpi", mpi, { target: () => ({ tab: "mpi" }) })),
      regions.rows.length > 0 &&
        card(
          "Regions",
          tableView("regions", regions, { target: () => ({ tab: "ranks", bars: "regions" }) }),
        ),
      run.reductions.length > 0 &&
        card("How this page keeps a large run small", noteList(run.reductions)),
      card("Notes", noteList([...notes, KEYS_HELP])),
    ),
  ];
}
