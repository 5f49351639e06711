// The frame around the views: the tabs, the theme and the keys that work everywhere.
import { chosenWord, setState, stateOf, watchState } from "../model/state.js";
import { button, html, link } from "./dom.js";
/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Shell
 * @property {string} title
 * @property {Record<string, () => Child[]>} tabs By their labels.
 * @property {() => Child} [controls]
 */

function currentTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  return chosenWord("theme", [system, "light", "dark"]);
}

/** @param {Shell} shell */
function pageParts({ title, tabs, controls }) {
  const labels = Object.keys(tabs);
  const current = labels.find((label) => label.toLowerCase() === stateOf("tab")) ?? labels[0];
  const links = labels.map((label) => {
    const tab = link(label, { tab: label.toLowerCase() });
    tab.id = `tab-${label.toLowerCase()}`;
    if (label === current) tab.setAttribute("aria-current", "page");
    return tab;
  });
  const otherTheme = currentTheme() === "dark" ? "light" : "dark";
  return [
    html(
      "header",
      {},
      html("h1", { title }, html("b", {}, "stallprof"), title),
      controls?.(),
      button(
        "theme",
        otherTheme === "dark" ? "Dark" : "Light",
        () => setState({ theme: otherTheme }),
        { title: "Change the theme (T)" },
      ),
    ),
    html("nav", {}, links),
    html("main", { class: current.toLowerCase() }, tabs[current]()),
  ];
}

/** @param {Element} row */
function selectionMark(row) {
  return `${row.id} ${row.getAttribute("data-place")}`;
}

/**
 * Draws all anew, but keeps the focus and what was scrolled. A new selection comes into view.
 * @param {Shell} shell
 */
function drawPage(shell) {
  const focused = document.activeElement;
  const caret = focused instanceof HTMLInputElement ? focused.selectionStart : null;
  const scrolled = [...document.querySelectorAll(".scroll")].map(({ id, scrollTop }) => ({
    id,
    scrollTop,
  }));
  const selections = () => [...document.querySelectorAll("[id^=selected-]")];
  const before = selections().map(selectionMark);
  document.documentElement.dataset.theme = currentTheme();
  // A field that loses the focus by being removed would report a change.
  if (focused instanceof HTMLInputElement) focused.onchange = null;
  document.body.replaceChildren(...pageParts(shell));
  for (const { id, scrollTop } of scrolled)
    document.getElementById(id)?.scrollTo({ top: scrollTop });
  for (const row of selections()) {
    if (!before.includes(selectionMark(row))) row.scrollIntoView({ block: "nearest" });
  }
  const again = focused?.id ? document.getElementById(focused.id) : null;
  again?.focus({ preventScroll: true });
  if (again instanceof HTMLInputElement && caret !== null) again.setSelectionRange(caret, caret);
}

/**
 * @param {KeyboardEvent} event
 * @param {string[]} labels
 */
function handleKey(event, labels) {
  const isTyping =
    event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  /** @param {string[]} ids */
  const first = (...ids) => ids.map((id) => document.getElementById(id)).find(Boolean);
  const step = { "[": -1, "]": 1 }[event.key];
  if (step) {
    const at = Math.max(labels.indexOf(stateOf("tab")), 0);
    setState({ tab: labels[(at + step + labels.length) % labels.length] });
  } else if (/^[1-9]$/.test(event.key))
    setState({ tab: labels[Number(event.key) - 1] ?? stateOf("tab") });
  else if (event.key === "/") first("find")?.focus();
  else if (event.key === "h") first("hot-path")?.click();
  else if (event.key === "t") first("theme")?.click();
  else if (event.key === "Escape") first("zoom-out", "clear-filter")?.click();
  else return;
  event.preventDefault();
}

/** @param {Shell} shell */
export function startShell(shell) {
  const draw = () => drawPage(shell);
  document.title = `${shell.title} - stallprof`;
  watchState(draw);
  addEventListener("resize", draw);
  addEventListener("keydown", (event) =>
    handleKey(
      event,
      Object.keys(shell.tabs).map((label) => label.toLowerCase()),
    ),
  );
  draw();
}
