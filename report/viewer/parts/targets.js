// Where a row of a table leads.
/** @import { Run } from "../model/run.js" */
/** @import { Row } from "./table.js" */

/**
 * To the source of a function, a line or a loop.
 * @param {Run} run
 * @param {Row} row
 */
export function codeTarget(run, row) {
  const name = String(row.name ?? row.code).replace(/, (loop at .*|elsewhere)$/, "");
  const id = run.code.functions.findIndex(
    (code) => code.name === name && (!row.module || run.code.modules[code.module] === row.module),
  );
  return id < 0 ? null : { tab: "source", function: id, line: row.line ? Number(row.line) : null };
}

/**
 * @param {Run} run
 * @param {Row} row
 */
export function dataTarget(run, row) {
  const id = run.buckets.findIndex(({ name }) => name === (row.data ?? row.name));
  return id < 0 ? null : { tab: "data", data: id, function: null };
}
