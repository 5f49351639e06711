// Numbers as the text reports write them.

/** @param {number} count */
export function countText(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} number */
export function numberText(number) {
  return Math.abs(number) >= 1000 ? countText(number) : String(Number(number.toPrecision(4)));
}

/** @param {number} bytes */
export function bytesText(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 999.5 && unit + 1 < units.length; unit++) bytes /= 1000;
  return `${bytes.toFixed(unit > 0 && Math.abs(bytes) < 9.95 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number} seconds */
export function secondsText(seconds) {
  const size = Math.abs(seconds);
  if (size > 0 && size < 0.0009995) return `${Number((1e6 * seconds).toPrecision(3))} µs`;
  return `${seconds.toFixed(size < 1 ? 3 : size < 10 ? 2 : 1)} s`;
}

/** @param {number} share */
export function percentText(share) {
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

/** @param {number} change */
function changeText(change) {
  return `${change < 0 ? "" : "+"}${(100 * change).toFixed(0)}%`;
}

/**
 * @param {Column["type"]} type
 * @param {number} value
 */
export function typedText(type, value) {
  switch (type) {
    case "count":
      return countText(value);
    case "share":
      return percentText(value);
    case "change":
      return changeText(value);
    case "seconds":
      return secondsText(value);
    case "bytes":
      return bytesText(value);
    default:
      return numberText(value);
  }
}

/**
 * In seconds or in events.
 * @param {Measure} measure
 * @param {number} weight
 */
export function amountOf(measure, weight) {
  return measure.isInSeconds ? weight / 1e6 : weight;
}

/**
 * @param {Measure} measure
 * @param {number} weight
 */
export function amountText(measure, weight) {
  return typedText(measure.isInSeconds ? "seconds" : "count", amountOf(measure, weight));
}

/**
 * Round numbers from `low` to `high`, about `count` of them.
 * @param {number} low
 * @param {number} high
 * @param {number} count
 */
export function roundTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const length = step > 0 ? Math.floor(high / step) - first + 1 : 0;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}
