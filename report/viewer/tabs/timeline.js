// Each rank and thread over time. Dragging selects a span or some lanes, for every view.
import { currentFilter, hasLane, rangesText } from "../model/filter.js";
import { hasTimes } from "../model/run.js";
import { chosenWord, setState } from "../model/state.js";
import { CATEGORY_COLOURS, REST_COLOUR, categoryColour, legend } from "../parts/colours.js";
import { button, html, menu, message, noteList, toolbar } from "../parts/dom.js";
import { chosenMeasure, measureMenu } from "../parts/filter_bar.js";
import { countText, roundTicks } from "../parts/format.js";
import { makeCanvas, themeColour } from "../parts/canvas.js";
import {
  CALL_FAMILIES,
  callAt,
  drawCalls,
  drawMessages,
  drawSamples,
  sampleLength,
  xOfTime,
} from "../parts/lanes_chart.js";
import { TRACK_HEIGHT, curveText, curvesOf, drawCurve } from "../parts/tracks_chart.js";
/** @import { Run } from "../model/run.js" */
/** @import { Chart } from "../parts/lanes_chart.js" */

const LABELS_WIDTH = 210;
const AXIS_HEIGHT = 24;
const DEPTHS = [
  "innermost",
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 25, 30].map(String),
];

/**
 * The function that colours each spot: its own, the MPI call that it is in, or the one at a depth
 * of its call path. The colours go by the whole run, so that they stay as the user zooms.
 * @param {Run} run
 * @param {Measure} measure
 * @param {number} depth
 */
function colouring(run, { spots }, depth) {
  const isMpi = run.code.functions.map(({ name }) => /^p?mpi_/i.test(name));
  const { parent } = run.code.nodes;
  const depths = new Int32Array(parent.length);
  const shownOf = new Int32Array(parent.length);
  parent.forEach((above, node) => {
    depths[node] = above < 0 ? 1 : depths[above] + 1;
    shownOf[node] =
      depths[node] > depth || isMpi[shownOf[above]] ? shownOf[above] : run.functionOf[node];
  });
  const functionOfSpot = spots.node.map((node) => shownOf[node]);
  const weights = new Float64Array(run.code.functions.length);
  functionOfSpot.forEach((id, spot) => (weights[id] += spots.weight[spot]));
  const top = [...weights.keys()]
    .filter((id) => weights[id] > 0)
    .sort((a, b) => weights[b] - weights[a])
    .slice(0, CATEGORY_COLOURS.length);
  const categoryOfSpot = functionOfSpot.map((id) =>
    top.includes(id) ? top.indexOf(id) : CATEGORY_COLOURS.length,
  );
  return { functionOfSpot, top, categoryOfSpot };
}

/**
 * @param {Chart} chart
 * @param {Run} run
 */
function drawFrame(chart, run) {
  const { pen, left, width, laneHeight } = chart;
  pen.fillStyle = themeColour("muted");
  pen.textAlign = "center";
  for (const tick of roundTicks(chart.from / 1e6, chart.until / 1e6, width / 110)) {
    pen.fillText(`${tick} s`, xOfTime(chart, 1e6 * tick), 9);
    pen.fillRect(xOfTime(chart, 1e6 * tick), AXIS_HEIGHT - 7, 1, 5);
  }
  const [faint, text] = [themeColour("faint"), themeColour("text")];
  pen.textAlign = "right";
  [...chart.tops].forEach(([lane, top], row) => {
    pen.fillStyle = faint;
    pen.fillRect(left, top, width, laneHeight - laneGap(laneHeight));
    pen.fillStyle = text;
    if (row % Math.ceil(15 / laneHeight) === 0) {
      pen.fillText(
        run.lanes[lane].name,
        left - 8,
        top + Math.max(laneHeight - laneGap(laneHeight), 10) / 2,
        left - 12,
      );
    }
  });
}

/** @param {number} laneHeight */
function laneGap(laneHeight) {
  return Math.floor(laneHeight / 7);
}

/**
 * @param {Chart} chart
 * @param {number} x
 */
function timeOfX({ from, until, left, width }, x) {
  return from + (until - from) * Math.min(Math.max((x - left) / width, 0), 1);
}

/**
 * @param {number} from
 * @param {number} until
 */
function selectSpan(from, until) {
  const digits = Math.min(Math.max(Math.ceil(9 - Math.log10(until - from)), 0), 6);
  if (until - from >= 2)
    setState({ from: (from / 1e6).toFixed(digits), until: (until / 1e6).toFixed(digits) });
}

/**
 * A drag over the chart selects a span, and one over the names selects lanes.
 * @param {HTMLCanvasElement} canvas
 * @param {Chart} chart
 * @param {number[]} lanes All that could be shown.
 * @param {(x: number, y: number) => void} point
 */
function withBrush(canvas, chart, lanes, point) {
  const brush = html("div", { class: "brush" });
  /** @type {{x: number, y: number} | null} */
  let start = null;
  /** @param {PointerEvent} event */
  const box = ({ offsetX, offsetY }) => {
    const { x, y } = start ?? { x: offsetX, y: offsetY };
    return {
      isOnNames: x < chart.left,
      xs: [Math.min(x, offsetX), Math.max(x, offsetX)],
      ys: [Math.min(y, offsetY), Math.max(y, offsetY)],
    };
  };
  canvas.onpointerdown = (event) => {
    start = { x: event.offsetX, y: event.offsetY };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    point(event.offsetX, event.offsetY);
    const { isOnNames, xs, ys } = box(event);
    canvas.style.cursor = isOnNames ? "pointer" : "crosshair";
    if (!start) return;
    brush.style.cssText = isOnNames
      ? `left:0;width:100%;top:${ys[0]}px;height:${ys[1] - ys[0]}px`
      : `top:0;height:100%;left:${xs[0]}px;width:${xs[1] - xs[0]}px`;
  };
  canvas.onpointerup = (event) => {
    const { isOnNames, xs, ys } = box(event);
    start = null;
    brush.style.cssText = "";
    const hit = [...chart.tops]
      .filter(([, top]) => top <= ys[1] && top + chart.laneHeight > ys[0])
      .map(([lane]) => lane);
    if (isOnNames && hit.length > 0) {
      setState({
        lanes: rangesText(lanes.filter((lane) => lane >= hit[0] && lane <= hit[hit.length - 1])),
      });
    } else if (!isOnNames && xs[1] - xs[0] > 3) {
      selectSpan(timeOfX(chart, xs[0]), timeOfX(chart, xs[1]));
    }
  };
  return html("div", { class: "brushed" }, canvas, brush);
}

/**
 * @param {Chart} chart
 * @param {number} end Of the run.
 */
function spanButtons({ from, until }, end) {
  /** @type {(id: string, label: string, shift: number, scale: number) => HTMLElement} */
  const move = (id, label, shift, scale) =>
    button(id, label, () => {
      const length = Math.min((until - from) * scale, end);
      const begin = Math.min(
        Math.max((from + until - length) / 2 + shift * length, 0),
        end - length,
      );
      if (length === end) setState({ from: null, until: null });
      else selectSpan(begin, begin + length);
    });
  return html(
    "span",
    { class: "choice" },
    move("earlier", "Earlier", -0.5, 1),
    move("closer", "Zoom in", 0, 0.25),
    move("wider", "Zoom out", 0, 4),
    move("later", "Later", 0.5, 1),
  );
}

/** @param {Run} run */
export function timelineTab(run) {
  const filter = currentFilter(run);
  const measure = chosenMeasure(run, hasTimes);
  const busy = [...run.lanes.keys()].filter(
    (lane) => hasLane(filter, lane) && !run.lanes[lane].isIdle,
  );
  const lanes =
    busy.length > 0 ? busy : [...run.lanes.keys()].filter((lane) => hasLane(filter, lane));
  const [from, until] = [Math.max(filter.from, 0), Math.min(filter.until, 1e6 * run.seconds)];
  if (lanes.length === 0 || until <= from) return [message("Nothing falls in this selection.")];

  const curves = curvesOf(run, filter);
  const room = Math.max(innerHeight - 290 - TRACK_HEIGHT * curves.length, 200);
  const stride = Math.ceil(lanes.length / (room / 2));
  const shown = lanes.filter((_, i) => i % stride === 0);
  const laneHeight = Math.min(Math.floor(room / shown.length), 130);
  const bottom = AXIS_HEIGHT + laneHeight * shown.length + 8;
  const width = Math.max(innerWidth - LABELS_WIDTH - 70, 200);
  const { canvas, pen } = makeCanvas(
    "timeline",
    "The timeline",
    LABELS_WIDTH + width + 24,
    bottom + TRACK_HEIGHT * curves.length,
  );
  const tops = new Map(shown.map((lane, row) => [lane, AXIS_HEIGHT + row * laneHeight]));
  /** @type {Chart} */
  const chart = { pen, from, until, left: LABELS_WIDTH, width, tops, laneHeight };

  const depth = chosenWord("depth", DEPTHS);
  const { functionOfSpot, top, categoryOfSpot } = colouring(
    run,
    measure,
    Number(depth) || Infinity,
  );
  const inner = laneHeight - laneGap(laneHeight);
  const samplesHeight = run.trace.calls.lane.length > 0 ? Math.ceil(0.6 * inner) : inner;
  drawFrame(chart, run);
  drawSamples(
    chart,
    measure,
    categoryOfSpot,
    samplesHeight - (inner > 20 && samplesHeight < inner ? 2 : 0),
  );
  const families = drawCalls(chart, run, samplesHeight, inner - samplesHeight);
  const hiddenMessages = drawMessages(chart, run, (samplesHeight + inner) / 2);
  curves.forEach((curve, i) => drawCurve(chart, curve, run.seconds, bottom + i * TRACK_HEIGHT));

  const hint =
    "Drag over the chart to select a span, or over the names to select lanes. The other views follow.";
  const status = html("p", { class: "hint", id: "status-timeline" }, hint);
  /** @type {(x: number, y: number) => void} */
  const point = (x, y) => {
    const time = timeOfX(chart, x);
    const lane = shown[Math.floor((y - AXIS_HEIGHT) / laneHeight)];
    const curve = curves[Math.floor((y - bottom) / TRACK_HEIGHT)];
    const value =
      curve?.values[Math.floor((curve.values.length * time) / (1e6 * run.seconds))] ?? null;
    const { entries } = measure;
    let entry = entries.lane.indexOf(lane);
    while (entries.lane[entry] === lane && entries.time[entry] < time) entry++;
    const isSampled =
      lane !== undefined &&
      entries.lane[entry] === lane &&
      entries.time[entry] - sampleLength(measure, entry) - (until - from) / width <= time;
    const words =
      lane === undefined
        ? [value !== null && `${curve.name} ${curveText(curve, value)}`]
        : [
            run.lanes[lane].name,
            callAt(run, lane, time),
            isSampled && run.code.functions[functionOfSpot[entries.spot[entry]]].name,
          ];
    status.textContent =
      x < chart.left || !words[0]
        ? hint
        : `${(time / 1e6).toFixed(4)} s: ${words.filter(Boolean).join(", ")}`;
  };

  return [
    toolbar(
      spanButtons(chart, 1e6 * run.seconds),
      measureMenu(run, measure, hasTimes),
      menu(
        "depth",
        "Colour by the function",
        DEPTHS.map((word) => [word, Number(word) ? `at depth ${word}` : word]),
        depth,
      ),
    ),
    html(
      "section",
      { class: "pane" },
      html(
        "div",
        { class: "scroll", id: "scroll-timeline" },
        withBrush(canvas, chart, lanes, point),
        html(
          "div",
          { class: "keyed" },
          html("b", {}, families.size > 0 ? "Samples, above" : "Samples"),
          legend([
            ...top.map(
              (id, i) =>
                /** @type {[string, string]} */ ([categoryColour(i), run.code.functions[id].name]),
            ),
            [REST_COLOUR, "other functions"],
          ]),
        ),
        families.size > 0 &&
          html(
            "div",
            { class: "keyed" },
            html("b", {}, "Calls, below"),
            legend(
              CALL_FAMILIES.filter((_, i) => families.has(i)).map(([name, , colour]) => [
                colour,
                name,
              ]),
            ),
          ),
        noteList([
          stride > 1 &&
            `One in ${stride} of the ${countText(lanes.length)} lanes is drawn. Select fewer to see each.`,
          hiddenMessages > 0 &&
            `Zoom in to see messages: ${countText(hiddenMessages)} are in view. Each is a line with a dot where it was received.`,
          run.trace.calls.lane.length === 0 &&
            "Run with --trace to add calls, messages and regions.",
          ...run.reductions,
        ]),
      ),
      status,
    ),
  ];
}
