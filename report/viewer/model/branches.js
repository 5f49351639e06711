// Call trees by function, made one level at a time as the user opens them.
import { costsBy } from "./sums.js";
/** @import { Run } from "./run.js" */
/** @import { Sums } from "./sums.js" */

/**
 * @typedef {object} Branch
 * @property {string} key The functions' ids from the root to here, with dots between them.
 * @property {number} id Of its function.
 * @property {string} name
 * @property {number} self
 * @property {number} total
 * @property {() => Branch[]} children The heaviest first.
 * @property {() => Uint8Array} nodes Marks those whose own costs make up its total.
 */

/**
 * @template Item
 * @param {Run} run
 * @param {string} above The parent's key.
 * @param {Item[]} items
 * @param {(item: Item) => number} nodeOf
 * @param {(key: string, alike: Item[]) => Omit<Branch, "key" | "id" | "name">} describe
 * @returns {Branch[]}
 */
function branchesByFunction(run, above, items, nodeOf, describe) {
  /** @type {Map<number, Item[]>} */
  const byFunction = new Map();
  for (const item of items) {
    const id = run.functionOf[nodeOf(item)];
    const alike = byFunction.get(id);
    if (alike) alike.push(item);
    else byFunction.set(id, [item]);
  }
  return Array.from(byFunction, ([id, alike]) => {
    const key = above ? `${above}.${id}` : String(id);
    return { key, id, name: run.code.functions[id].name, ...describe(key, alike) };
  }).sort((a, b) => b.total - a.total);
}

/**
 * @param {Run} run
 * @param {number[]} tops
 */
function markSubtrees(run, tops) {
  const marks = new Uint8Array(run.endOf.length);
  for (const node of tops) if (!marks[node]) marks.fill(1, node, run.endOf[node]);
  return marks;
}

/**
 * Callers above their callees.
 * @param {Run} run
 * @param {Sums} sums
 */
export function topDown(run, sums) {
  /** @type {(above: string, parents: number[]) => Branch[]} */
  const under = (above, parents) => {
    const nodes = [];
    for (const parent of parents) {
      const end = parent < 0 ? run.endOf.length : run.endOf[parent];
      for (let node = parent + 1; node < end; node = run.endOf[node]) {
        if (sums.total[node] > 0) nodes.push(node);
      }
    }
    return branchesByFunction(
      run,
      above,
      nodes,
      (node) => node,
      (key, alike) => ({
        self: alike.reduce((sum, node) => sum + sums.self[node], 0),
        total: alike.reduce((sum, node) => sum + sums.total[node], 0),
        children: () => under(key, alike),
        nodes: () => markSubtrees(run, alike),
      }),
    );
  };
  return under("", [-1]);
}

/**
 * Each sampled function above its callers, with the part of its own cost that came through them.
 * @param {Run} run
 * @param {Sums} sums
 */
export function bottomUp(run, sums) {
  const { parent } = run.code.nodes;
  /** @type {(above: string, climbs: {leaf: number, at: number}[]) => Branch[]} */
  const callers = (above, climbs) =>
    branchesByFunction(
      run,
      above,
      climbs,
      ({ at }) => at,
      (key, alike) => {
        const cost = alike.reduce((sum, { leaf }) => sum + sums.self[leaf], 0);
        const onwards = () =>
          alike
            .filter(({ at }) => parent[at] >= 0)
            .map(({ leaf, at }) => ({ leaf, at: parent[at] }));
        const nodes = () => {
          const marks = new Uint8Array(parent.length);
          for (const { leaf } of alike) marks[leaf] = 1;
          return marks;
        };
        return { self: cost, total: cost, children: () => callers(key, onwards()), nodes };
      },
    );
  const leaves = [...sums.self.keys()].filter((node) => sums.self[node] > 0);
  return callers(
    "",
    leaves.map((leaf) => ({ leaf, at: leaf })),
  );
}

/**
 * Marks what is in or under a function.
 * @param {Run} run
 * @param {number} id
 */
export function nodesOfFunction(run, id) {
  return markSubtrees(
    run,
    [...run.functionOf.keys()].filter((node) => run.functionOf[node] === id),
  );
}

/**
 * Each function once, by its own cost.
 * @param {Run} run
 * @param {Sums} sums
 * @returns {Branch[]}
 */
export function flat(run, sums) {
  const costs = costsBy(run, sums, (node) => [run.functionOf[node]]);
  return Array.from(costs, ([id, { self, total }]) => ({
    key: String(id),
    id,
    name: run.code.functions[id].name,
    self,
    total,
    children: () => [],
    nodes: () => nodesOfFunction(run, id),
  })).sort((a, b) => b.self - a.self || b.total - a.total);
}

/**
 * From a root to the branch with this key, or as far as that way exists.
 * @template {{key: string, children: () => Tree[]}} Tree
 * @param {Tree[]} roots
 * @param {string} key
 */
export function trailTo(roots, key) {
  const trail = [];
  for (let level = roots; ;) {
    const next = level.find((branch) => `${key}.`.startsWith(`${branch.key}.`));
    if (!next) return trail;
    trail.push(next);
    level = next.key === key ? [] : next.children();
  }
}

/**
 * Follows the heaviest child for as long as it has at least `least` of its parent's cost.
 * @param {Branch} start
 */
export function endOfHotPath(start, least = 0.5) {
  for (let branch = start; ;) {
    const [heaviest] = branch.children();
    if (!heaviest || heaviest.total < least * branch.total) return branch;
    branch = heaviest;
  }
}
