// A profile's data, made ready for use.

/**
 * @typedef {ProfileData & {functionOf: Int32Array, endOf: Int32Array}} Run
 * By node: its function, and the first node after all that are under it.
 */

/** @param {Steps} steps */
function addUp(steps) {
  for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
}

/**
 * @param {ProfileData} data
 * @returns {Run}
 */
export function openRun(data) {
  const { nodes, places } = data.code;
  const { calls, messages } = data.trace;
  [nodes.parent, calls.lane, calls.time, messages.time].forEach(addUp);
  for (const { spots, entries } of data.measures) {
    [spots.node, entries.lane, entries.time].forEach(addUp);
  }
  const functionOf = new Int32Array(nodes.place.length);
  const endOf = new Int32Array(nodes.place.length);
  for (let node = endOf.length - 1; node >= 0; node--) {
    functionOf[node] = places.function[nodes.place[node]];
    endOf[node] ||= node + 1;
    if (nodes.parent[node] >= 0) endOf[nodes.parent[node]] ||= endOf[node];
  }
  return { ...data, functionOf, endOf };
}

/**
 * As in quake.c:1262.
 * @param {Run} run
 * @param {{file: number, line: number}} place
 */
export function fileAndLine(run, { file, line }) {
  if (file < 0) return "";
  return run.code.files[file].replace(/.*\//, "") + (line > 0 ? `:${line}` : "");
}

/**
 * @param {Run} run
 * @param {number} id
 */
export function whereFunctionIs(run, id) {
  const code = run.code.functions[id];
  return fileAndLine(run, code) || (run.code.modules[code.module] ?? "");
}

/** @param {Measure} measure */
export function hasTimes(measure) {
  return measure.kind === "sampled" || measure.kind === "counted";
}

/** @param {Measure} measure */
export function isThinned(measure) {
  return measure.count !== measure.entries.lane.length;
}
