// Shows a table that analysis/ made. It sorts and formats, and changes no figure.
import { setState, stateOf } from "../model/state.js";
import { button, html, link, noteList } from "./dom.js";
import { countText, typedText } from "./format.js";
/** @import { StateChange } from "../model/state.js" */

/** @typedef {Record<string, Cell>} Row By the columns' keys. */

/**
 * @typedef {object} TableOptions
 * @property {(row: Row, index: number) => boolean} [keep]
 * @property {(row: Row) => StateChange | null} [target] Where its first cell leads.
 * @property {boolean} [hasAllColumns]
 */

const TABLE_ROWS_AT_A_TIME = 200;
const NAMES_BY_NUMBER = /^(pid|tid|line|thread|peer|tag|last_line)$|rank$/;

/**
 * @param {Table} table
 * @returns {Row[]}
 */
export function rowsOf(table) {
  return table.rows.map((cells) =>
    Object.fromEntries(table.columns.map(({ key }, i) => [key, cells[i]])),
  );
}

/**
 * @param {Row} row
 * @param {Column} column
 */
function isEstimate(row, { key, type }) {
  return (
    (row.source === "estimated" && (type === "share" || key === "value")) ||
    (row.size_estimated === true && (key === "bytes" || key === "blocks")) ||
    String(row.estimated_metrics ?? "")
      .split(" ")
      .includes(key)
  );
}

/**
 * @param {Row} row
 * @param {Column} column
 */
export function cellText(row, column) {
  const { key, type } = column;
  const value = row[key];
  if (value === null) return column.ifNull;
  if (typeof value === "boolean") return !value ? "" : key === "significant" ? "*" : "yes";
  if (typeof value === "string") {
    return type === "file" ? value.replace(/.*\//, "") + (row.line ? `:${row.line}` : "") : value;
  }
  if (NAMES_BY_NUMBER.test(key)) return String(value);
  return (isEstimate(row, column) ? "~" : "") + typedText(type, value);
}

/**
 * @param {Row} row
 * @param {Column} column
 */
function errorText(row, { key, type }) {
  const [value, error] = [Number(row[key]), Number(row[`${key}_error`] ?? 0)];
  if (key === "total" || value === 0 || error <= (type === "share" ? 0 : Math.abs(value) / 200))
    return "";
  return ` ± ${type === "share" ? (100 * error).toFixed(error < 0.0095 ? 1 : 0) : typedText(type, error)}`;
}

/** @param {Column} column */
function isText({ type }) {
  return type === "text" || type === "file";
}

/**
 * @param {Row} row
 * @param {Column} column
 * @param {StateChange | null | undefined} target
 */
function tableCell(row, column, target) {
  const text = cellText(row, column);
  const value = row[column.key];
  if (isText(column)) {
    return html(
      "td",
      { class: "text", title: value, "data-key": column.key },
      html("div", {}, target ? link(text, target) : text),
    );
  }
  const hasBar = column.type === "share" && value !== null;
  return html(
    "td",
    {
      class: hasBar ? "figure bar" : "figure",
      style: hasBar ? `--bar:${Math.min(100 * Number(value), 100)}%` : null,
      "data-key": column.key,
      "data-value": value,
    },
    text,
    html("small", {}, errorText(row, column)),
  );
}

/**
 * Figures run from the largest and text from A. Empty cells come last.
 * @param {Row[]} rows
 * @param {string} key
 * @param {number} sign
 */
function sortRows(rows, key, sign) {
  rows.sort(({ [key]: a }, { [key]: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return (
      sign *
      (typeof a === "string"
        ? a.localeCompare(String(b), "en", { numeric: true })
        : Number(b) - Number(a))
    );
  });
}

/**
 * @param {string} id
 * @param {Table} table
 * @param {TableOptions} options
 */
export function tableView(id, table, { keep = () => true, target, hasAllColumns } = {}) {
  const all = rowsOf(table);
  const detailsOf = new Map(table.details.map((lines, i) => [all[i], lines]));
  const rows = all.filter(keep);
  const columns = table.columns.filter(
    (column) =>
      (hasAllColumns || column.shown) &&
      !column.key.endsWith("_error") &&
      rows.some((row) => cellText(row, column) !== ""),
  );
  const longTexts = columns.filter((column) =>
    rows.some((row) => cellText(row, column).length > 30),
  );
  const order = stateOf(`sort-${id}`);
  const sorted = columns.find(({ key }) => key === order.replace(/^-/, ""));
  if (sorted) sortRows(rows, sorted.key, order === sorted.key ? 1 : -1);

  const body = html("tbody");
  /** @param {number} from */
  const addRows = (from) => {
    const end = from + TABLE_ROWS_AT_A_TIME;
    for (const row of rows.slice(from, end)) {
      body.append(
        html(
          "tr",
          { class: row.significant ? "marked" : null },
          columns.map((column, i) => tableCell(row, column, i === 0 ? target?.(row) : null)),
        ),
      );
      for (const line of detailsOf.get(row) ?? []) {
        body.append(
          html(
            "tr",
            { class: "detail" },
            html("td", { colspan: columns.length, title: line }, html("div", {}, line)),
          ),
        );
      }
    }
    if (rows.length <= end) return;
    const more = html(
      "tr",
      {},
      html(
        "td",
        { colspan: columns.length },
        button(`more-${id}`, `Show more (${countText(rows.length - end)} left)`, () => {
          more.remove();
          addRows(end);
        }),
      ),
    );
    body.append(more);
  };
  addRows(0);

  const headings = columns.map((column) => {
    const mark = column !== sorted ? "" : order === column.key ? " ▾" : " ▴";
    const heading =
      column.key === "unfiltered_share" ? "sampled" : column.heading.replaceAll("_", " ");
    return html(
      "th",
      { class: isText(column) ? "text" : "figure" },
      button(
        `sort-${id}-${column.key}`,
        heading + mark,
        () => setState({ [`sort-${id}`]: order === column.key ? `-${order}` : column.key }),
        { title: `Sort by ${column.key}` },
      ),
    );
  });
  return [
    rows.length > 0 &&
      html(
        "table",
        { id: `table-${id}`, class: "table", style: `--long-texts:${longTexts.length || 1}` },
        html("thead", {}, html("tr", {}, headings)),
        body,
      ),
    noteList(table.notes.length + rows.length > 0 ? table.notes : ["There are no rows."]),
  ];
}
