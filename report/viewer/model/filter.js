// The span of time and the lanes that the user has selected.
import { stateOf } from "./state.js";
/** @import { Run } from "./run.js" */

/**
 * @typedef {object} Filter
 * @property {number} from
 * @property {number} until Not included.
 * @property {boolean} hasSpan
 * @property {Uint8Array | null} lanes Null for all.
 * @property {string} key Tells filters apart.
 */

/**
 * Null unless it is a list such as 0,4-7.
 * @param {string} text
 */
export function parseRanges(text) {
  if (!/^\s*\d+(-\d+)?(\s*,\s*\d+(-\d+)?)*\s*$/.test(text)) return null;
  return text.split(",").map((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return [first, last];
  });
}

/** @param {number[]} numbers In order. */
export function rangesText(numbers) {
  /** @type {number[][]} */
  const ranges = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last && number <= last[1] + 1) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

/**
 * @param {Run} run
 * @returns {Filter}
 */
export function currentFilter(run) {
  const [from, until] = ["from", "until"].map((key) => Math.round(1e6 * parseFloat(stateOf(key))));
  const ranges = parseRanges(stateOf("lanes"));
  const lanes = ranges && new Uint8Array(run.lanes.length);
  for (const [first, last] of ranges ?? []) lanes?.fill(1, first, last + 1);
  return {
    from: Number.isFinite(from) ? from : -Infinity,
    until: Number.isFinite(until) ? until : Infinity,
    hasSpan: Number.isFinite(from) || Number.isFinite(until),
    lanes,
    key: `${from} ${until} ${ranges}`,
  };
}

/**
 * @param {Filter} filter
 * @param {number} lane
 */
export function hasLane(filter, lane) {
  return filter.lanes?.[lane] !== 0;
}

/**
 * Those that have a selected lane.
 * @param {Run} run
 * @param {Filter} filter
 */
export function chosenGroups(run, filter) {
  return new Set(run.lanes.filter((_, lane) => hasLane(filter, lane)).map(({ group }) => group));
}

/**
 * @param {Run} run
 * @param {Filter} filter
 */
export function chosenRanks(run, filter) {
  /** @type {Set<number>} */
  const ranks = new Set();
  for (const id of chosenGroups(run, filter)) {
    const { firstRank, lastRank } = run.groups[id];
    for (let rank = firstRank ?? 0; rank <= (lastRank ?? 0); rank++) ranks.add(rank);
  }
  return ranks;
}

/**
 * The state that selects the lanes of some groups.
 * @param {Run} run
 * @param {(group: Group, id: number) => boolean} isWanted
 */
export function lanesOfGroups(run, isWanted) {
  const wanted = run.groups.map(isWanted);
  return rangesText(run.lanes.flatMap(({ group }, lane) => (wanted[group] ? [lane] : [])));
}

/**
 * The same for the groups that have a rank in some ranges.
 * @param {Run} run
 * @param {number[][]} ranges
 */
export function lanesOfRanks(run, ranges) {
  return lanesOfGroups(run, ({ firstRank, lastRank }) =>
    ranges.some(([first, last]) => first <= (lastRank ?? 0) && last >= (firstRank ?? 0)),
  );
}
