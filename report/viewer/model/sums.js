// Adds a measure up under a filter. This is all the arithmetic that the page does on a profile.
import { hasLane } from "./filter.js";
import { hasTimes } from "./run.js";
/** @import { Filter } from "./filter.js" */
/** @import { Run } from "./run.js" */

/**
 * @typedef {object} Sums
 * @property {Measure} measure
 * @property {Filter} filter
 * @property {ArrayLike<number>} weights By spot.
 * @property {ArrayLike<number>} charges Likewise.
 * @property {Float64Array} self By node.
 * @property {Float64Array} total Likewise, with all that is under it.
 * @property {number} whole
 * @property {number} count Of the records that passed.
 */

/**
 * @param {Measure} measure
 * @param {Filter} filter
 * @param {(entry: number) => void} visit
 */
export function forEachEntry(measure, filter, visit) {
  const { lane, time } = measure.entries;
  const [from, until] = hasTimes(measure) ? [filter.from, filter.until] : [-Infinity, Infinity];
  for (let i = 0; i < lane.length; i++) {
    if (time[i] >= from && time[i] < until && hasLane(filter, lane[i])) visit(i);
  }
}

/**
 * @param {Measure} measure
 * @param {Filter} filter
 */
function sumBySpot(measure, filter) {
  if (!filter.lanes && !(filter.hasSpan && hasTimes(measure))) {
    return { weights: measure.spots.weight, charges: measure.spots.charge, count: measure.count };
  }
  const { spot, weight, factor } = measure.entries;
  const weights = new Float64Array(measure.spots.node.length);
  const charges = new Float64Array(weights.length);
  let count = 0;
  forEachEntry(measure, filter, (i) => {
    weights[spot[i]] += weight[i];
    charges[spot[i]] += weight[i] * factor[i];
    count++;
  });
  return { weights, charges, count };
}

/** @type {Sums | undefined} */
let lastSums;

/**
 * @param {Run} run
 * @param {Measure} measure
 * @param {Filter} filter
 * @returns {Sums}
 */
export function sumsOf(run, measure, filter) {
  if (lastSums?.measure === measure && lastSums.filter.key === filter.key) return lastSums;
  const bySpot = sumBySpot(measure, filter);
  const { parent } = run.code.nodes;
  const self = new Float64Array(parent.length);
  let whole = 0;
  measure.spots.node.forEach((node, spot) => {
    self[node] += bySpot.weights[spot];
    whole += bySpot.weights[spot];
  });
  const total = self.slice();
  for (let node = total.length - 1; node >= 0; node--) {
    if (parent[node] >= 0) total[parent[node]] += total[node];
  }
  return (lastSums = { measure, filter, ...bySpot, self, total, whole });
}

/**
 * Costs by any keys that a node has, such as its function or its loops. The first key gets the
 * node's own cost. Recursion counts once.
 * @template Key
 * @param {Run} run
 * @param {Sums} sums
 * @param {(node: number) => Key[]} keysOf
 */
export function costsBy(run, sums, keysOf) {
  /** @type {Map<Key, {self: number, total: number, end: number}>} */
  const costs = new Map();
  sums.total.forEach((total, node) => {
    if (total === 0) return;
    keysOf(node).forEach((key, i) => {
      let cost = costs.get(key);
      if (!cost) costs.set(key, (cost = { self: 0, total: 0, end: 0 }));
      if (i === 0) cost.self += sums.self[node];
      if (node < cost.end) return;
      cost.total += total;
      cost.end = run.endOf[node];
    });
  });
  return costs;
}

/**
 * @param {Run} run
 * @param {Measure} measure
 * @param {Filter} filter
 * @param {Uint8Array | null} nodes Those that count; null for all.
 */
export function sumByLane(run, measure, filter, nodes) {
  const { lane, spot, weight } = measure.entries;
  const sums = new Float64Array(run.lanes.length);
  forEachEntry(measure, filter, (i) => {
    if (!nodes || nodes[measure.spots.node[spot[i]]]) sums[lane[i]] += weight[i];
  });
  return sums;
}

/**
 * Shares of waiting, as the data view has them, by a key of the spots. Null leaves a spot out.
 * @template Key
 * @param {Sums} sums
 * @param {(spot: number) => Key | null} keyOf
 */
export function stallsBy(sums, keyOf) {
  const { measure, charges, weights } = sums;
  let scale = measure.isByLatency ? 0 : 1000 * sums.whole;
  if (measure.isByLatency) for (let spot = 0; spot < charges.length; spot++) scale += charges[spot];
  /** @type {Map<Key, {waiting: number, sampled: number}>} */
  const stalls = new Map();
  for (let spot = 0; spot < charges.length; spot++) {
    const key = weights[spot] > 0 ? keyOf(spot) : null;
    if (key === null) continue;
    const { waiting, sampled } = stalls.get(key) ?? { waiting: 0, sampled: 0 };
    stalls.set(key, {
      waiting: waiting + charges[spot] / (scale || 1),
      sampled: sampled + weights[spot] / sums.whole,
    });
  }
  return [...stalls].sort(([, a], [, b]) => b.waiting - a.waiting || b.sampled - a.sampled);
}
