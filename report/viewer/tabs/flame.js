import { topDown } from "../model/branches.js";
import { currentFilter } from "../model/filter.js";
import { whereFunctionIs } from "../model/run.js";
import { costsBy, sumsOf } from "../model/sums.js";
import { CATEGORY_COLOURS, REST_COLOUR, categoryColour, legend, tint } from "../parts/colours.js";
import { html } from "../parts/dom.js";
import { basisText, chosenMeasure, measureMenu } from "../parts/filter_bar.js";
import { flameGraph, searchTest } from "../parts/flame_graph.js";
import { amountText, percentText } from "../parts/format.js";
/** @import { Run } from "../model/run.js" */

/** @param {Run} run */
export function flameTab(run) {
  const sums = sumsOf(run, chosenMeasure(run), currentFilter(run));
  const { functions, modules } = run.code;
  const moduleCosts = [...costsBy(run, sums, (node) => [functions[run.functionOf[node]].module])];
  const mainModules = moduleCosts
    .filter(([id]) => id >= 0)
    .sort(([, a], [, b]) => b.self - a.self)
    .slice(0, CATEGORY_COLOURS.length)
    .map(([id]) => id);
  // Neighbours in one module differ a little.
  const shade = (/** @type {string} */ colour, id = 2) => tint(colour, 0.36 + 0.07 * (id % 5));
  const matches = searchTest();
  const isMatch = functions.map(({ name }) => matches?.(name));
  const found =
    matches &&
    (costsBy(run, sums, (node) => (isMatch[run.functionOf[node]] ? [0] : [])).get(0)?.total ?? 0);
  return flameGraph({
    roots: topDown(run, sums),
    colour: ({ id }) => shade(categoryColour(mainModules.indexOf(functions[id].module)), id),
    describe: ({ id, name, total, self }) =>
      `${amountText(sums.measure, total)}, ${percentText(total / sums.whole)} ` +
      `(self ${percentText(self / sums.whole)}): ${name} ${whereFunctionIs(run, id)}`,
    controls: [
      found !== null &&
        html(
          "b",
          { id: "found", "data-value": found / sums.whole },
          `${percentText(found / (sums.whole || 1))} is in or under a match`,
        ),
      measureMenu(run, sums.measure),
      html("span", { class: "hint" }, basisText(sums)),
    ],
    key: legend([
      ...mainModules.map(
        (id, i) => /** @type {[string, string]} */ ([shade(categoryColour(i)), modules[id]]),
      ),
      [shade(REST_COLOUR), "other"],
    ]),
  });
}
