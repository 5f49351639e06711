// A list or tree of rows, of which one can be selected with the mouse or the arrow keys.
import { html } from "./dom.js";
import { amountOf, amountText, countText, percentText } from "./format.js";
/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} GridRow
 * @property {string} key A child's begins with its parent's and a dot.
 * @property {string} name
 * @property {string} [aside] Fainter text after the name.
 * @property {HTMLElement[]} figures Cells before the name.
 * @property {() => GridRow[]} [children]
 * @property {boolean} [startsOpen]
 */

/**
 * @typedef {object} Grid
 * @property {string} id
 * @property {string[]} headings The last is that of the names.
 * @property {GridRow[]} rows
 * @property {string} selected
 * @property {string} [openTo] The rows above this key start open.
 * @property {(key: string) => void} select
 * @property {(key: string) => void} [activate] On Enter or a double click.
 */

const ROWS_AT_A_TIME = 150;
const LEVELS_ACROSS = 24;

/** By grid and key: whether the user opened or closed a row, and how many children it shows. */
const openedRows = /** @type {Map<string, boolean>} */ (new Map());
const shownChildren = /** @type {Map<string, number>} */ (new Map());

/**
 * @param {Child} text
 * @param {number} value Exact, for those who read the page with a program.
 * @param {number} [bar] From 0 to 1.
 */
export function figureCell(text, value, bar) {
  const style = bar === undefined ? null : `--bar:${Math.min(100 * bar, 100).toFixed(1)}%`;
  return html("td", { class: style ? "figure bar" : "figure", "data-value": value, style }, text);
}

/** @param {number} share */
export function shareCell(share, mark = "") {
  return figureCell(share > 0 && mark + percentText(share), share, share);
}

/**
 * @param {Measure} measure
 * @param {number} weight
 * @param {number} [bar]
 */
export function amountCell(measure, weight, bar) {
  return figureCell(amountText(measure, weight), amountOf(measure, weight), bar);
}

/**
 * @param {Grid} options
 * @param {GridRow} row
 */
function isRowOpen({ id, selected, openTo = "" }, { key, startsOpen }) {
  if (selected.startsWith(`${key}.`)) return true;
  return openedRows.get(`${id} ${key}`) ?? startsOpen ?? openTo.startsWith(`${key}.`);
}

/**
 * Deep trees start again at the left edge, with the depth in front.
 * @param {GridRow} row
 * @param {number} depth
 * @param {boolean | null} isOpen Null if it has no children.
 */
function nameCell(row, depth, isOpen) {
  return html(
    "td",
    { class: "name", style: `--depth:${depth % LEVELS_ACROSS}`, title: row.name },
    html(
      "span",
      { class: "twist", "aria-hidden": true },
      isOpen === null ? "" : isOpen ? "▾" : "▸",
    ),
    depth >= LEVELS_ACROSS && html("small", {}, `${depth} `),
    html("span", { class: "label" }, row.name),
    row.aside && html("small", {}, ` ${row.aside}`),
  );
}

/** @param {Grid} options */
export function grid(options) {
  const { id, headings, selected, select } = options;
  const body = html("tbody");
  /** @type {{row: GridRow, isOpen: boolean | null}[]} */
  let visible = [];

  /** @type {(row: GridRow, isOpen: boolean) => void} */
  const setOpen = (row, isOpen) => {
    openedRows.set(`${id} ${row.key}`, isOpen);
    select(row.key);
  };

  /** @type {(rows: GridRow[], above: string, depth: number) => void} */
  const addRows = (rows, above, depth) => {
    const wanted = rows.findIndex((row) => `${selected}.`.startsWith(`${row.key}.`));
    const count = Math.max(shownChildren.get(`${id} ${above}`) ?? ROWS_AT_A_TIME, wanted + 2);
    for (const row of rows.slice(0, count)) {
      const children = row.children?.() ?? [];
      const isOpen = children.length === 0 ? null : isRowOpen(options, row);
      if (isOpen) openedRows.set(`${id} ${row.key}`, true);
      const element = html(
        "tr",
        {
          id: row.key === selected ? `selected-${id}` : null,
          "data-place": row.key === selected ? selected : null,
          "aria-level": depth + 1,
          "aria-expanded": isOpen,
          "aria-selected": row.key === selected,
        },
        row.figures,
        nameCell(row, depth, isOpen),
      );
      element.onclick = ({ target, detail }) => {
        const isOnTwist = target instanceof Element && target.matches(".twist");
        if (isOnTwist && isOpen !== null) setOpen(row, !isOpen);
        else if (detail === 2 && options.activate) options.activate(row.key);
        else select(row.key);
      };
      body.append(element);
      visible.push({ row, isOpen });
      if (isOpen) addRows(children, row.key, depth + 1);
    }
    if (rows.length <= count) return;
    const more = html(
      "td",
      { class: "more", colspan: headings.length },
      `Show more (${countText(rows.length - count)} left)`,
    );
    more.onclick = () => {
      shownChildren.set(`${id} ${above}`, 3 * count);
      visible = [];
      body.replaceChildren();
      addRows(options.rows, "", 0);
    };
    body.append(html("tr", {}, more));
  };
  addRows(options.rows, "", 0);

  const table = html(
    "table",
    {
      id: `grid-${id}`,
      class: "grid",
      role: "treegrid",
      tabindex: 0,
      "aria-label": headings.at(-1),
      "aria-activedescendant": body.querySelector("[id]")?.id,
    },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        headings.map((heading, i) =>
          html("th", { class: i + 1 < headings.length ? "figure" : "name" }, heading),
        ),
      ),
    ),
    body,
  );

  table.onkeydown = (event) => {
    const at = visible.findIndex(({ row }) => row.key === selected);
    const { row, isOpen } = visible[at] ?? {};
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -1e9, End: 1e9 }[
      event.key
    ];
    if (visible.length === 0 || event.altKey) return;
    if (step) select(visible[Math.min(Math.max(at + step, 0), visible.length - 1)].row.key);
    else if (!row) return;
    else if (event.key === "ArrowRight" && isOpen === false) setOpen(row, true);
    else if (event.key === "ArrowRight" && isOpen) select(visible[at + 1].row.key);
    else if (event.key === "ArrowLeft" && isOpen) setOpen(row, false);
    else if (event.key === "ArrowLeft") select(row.key.replace(/\.[^.]*$/, ""));
    else if (event.key === "Enter") options.activate?.(row.key);
    else return;
    event.preventDefault();
  };
  return table;
}
