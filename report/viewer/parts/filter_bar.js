// The controls for the span and the lanes, and the words for what a view makes of them.
import {
  chosenRanks,
  currentFilter,
  lanesOfRanks,
  parseRanges,
  rangesText,
} from "../model/filter.js";
import { hasTimes, isThinned } from "../model/run.js";
import { chosenId, setState, stateOf } from "../model/state.js";
import { button, html, menu } from "./dom.js";
import { amountText, countText } from "./format.js";
/** @import { Run } from "../model/run.js" */
/** @import { Sums } from "../model/sums.js" */

/**
 * @param {string} key
 * @param {string} value
 * @param {string} placeholder
 * @param {(text: string) => string | void} accept Gives the complaint, if it does not.
 */
function filterField(key, value, placeholder, accept) {
  const field = html("input", {
    id: `filter-${key}`,
    value,
    placeholder,
    size: 7,
    "aria-label": key,
  });
  field.oninput = () => field.setCustomValidity("");
  field.onchange = () => {
    field.setCustomValidity(accept(field.value.trim()) ?? "");
    field.reportValidity();
  };
  return field;
}

/**
 * @param {"from" | "until"} key
 * @param {string} placeholder
 */
function timeField(key, placeholder) {
  return filterField(key, stateOf(key), placeholder, (text) => {
    const span = { from: stateOf("from"), until: stateOf("until"), [key]: text };
    if (!(Number(text) >= 0)) return "Give seconds since the run's start, such as 2.5.";
    if (span.until !== "" && Number(span.until) <= Number(span.from))
      return "The span must end after it begins.";
    return setState(span);
  });
}

/** @param {Run} run */
function ranksField(run) {
  const filter = currentFilter(run);
  const value = filter.lanes ? rangesText([...chosenRanks(run, filter)]) : "";
  return filterField("ranks", value, "all", (text) => {
    const lanes = lanesOfRanks(run, parseRanges(text) ?? []);
    return lanes === "" && text !== ""
      ? "Give ranks of this run, such as 3 or 0,4-7."
      : setState({ lanes });
  });
}

function clearFilter() {
  setState({ from: null, until: null, lanes: null });
}

/** @param {Run} run */
export function filterBar(run) {
  const filter = currentFilter(run);
  const lanes = run.lanes.filter((_, lane) => filter.lanes?.[lane]);
  const isSet = filter.hasSpan || filter.lanes !== null;
  return html(
    "div",
    { class: isSet ? "filter set" : "filter" },
    filter.lanes &&
      html(
        "span",
        { class: "label" },
        lanes.length === 1
          ? lanes[0].name
          : `${countText(lanes.length)} of ${countText(run.lanes.length)} lanes`,
      ),
    run.groups.some(({ firstRank }) => firstRank !== null) &&
      html("label", {}, "Ranks", ranksField(run)),
    html("label", {}, "From", timeField("from", "0")),
    html("label", {}, "to", timeField("until", run.seconds.toFixed(3)), "s"),
    isSet && button("clear-filter", "Clear", clearFilter, { title: "Esc" }),
  );
}

/**
 * The measure that the user chose, if it is one that `fits`.
 * @param {Run} run
 * @param {(measure: Measure) => boolean} fits
 */
export function chosenMeasure(run, fits = () => true, otherwise = run.mainMeasure) {
  const measure = run.measures[chosenId("measure", run.measures)];
  return measure && fits(measure) ? measure : run.measures[otherwise];
}

/**
 * @param {Run} run
 * @param {Measure} current
 * @param {(measure: Measure) => boolean} fits
 */
export function measureMenu(run, current, fits = () => true) {
  /** @type {[number, string][]} */
  const options = run.measures.flatMap((measure, id) =>
    fits(measure) ? [[id, measureName(measure)]] : [],
  );
  return options.length > 1 && menu("measure", "Metric", options, run.measures.indexOf(current));
}

/** @param {Measure} measure */
function measureName({ depth, name, kind }) {
  return "\u2003".repeat(depth) + name + (kind === "counted" ? " (counted)" : "");
}

/**
 * What the figures of a view are parts of.
 * @param {Sums} sums
 */
export function basisText({ measure, filter, whole, count }) {
  const isEstimated = isThinned(measure) && (filter.hasSpan || filter.lanes);
  return (
    `100% is ${isEstimated ? "about " : ""}${amountText(measure, whole)} of ${measure.name}` +
    (measure.kind === "sampled" ? `, from ${countText(count)} samples.` : ".") +
    (filter.hasSpan && !hasTimes(measure)
      ? " These are totals, which the span of time does not filter."
      : "")
  );
}

/**
 * For a view whose figures were worked out when the page was made.
 * @param {Run} run
 * @param {boolean} followsLanes
 */
export function unfilteredWarning(run, followsLanes) {
  const filter = currentFilter(run);
  const ignoresLanes = filter.lanes !== null && !followsLanes;
  if (!filter.hasSpan && !ignoresLanes) return null;
  return html(
    "p",
    { class: "warning" },
    `These figures are totals over ${ignoresLanes ? "all ranks and threads, and " : ""}the whole time, whatever is selected.`,
  );
}
