// A flame graph with its roots at the top, which zooms to a frame and marks those that match.
import { trailTo } from "../model/branches.js";
import { setState, stateOf } from "../model/state.js";
import { button, html, message, toolbar } from "./dom.js";
/** @import { Child } from "./dom.js" */

/** @typedef {{key: string, name: string, total: number}} Frame */

const FRAME_HEIGHT = 19;
const NARROWEST_FRAME = 0.002;

/** Whether a name has the text that the user searches for; null if there is none. */
export function searchTest() {
  const wanted = stateOf("find").toLowerCase();
  return wanted === "" ? null : (/** @type {string} */ name) => name.toLowerCase().includes(wanted);
}

export function searchBox() {
  const box = html("input", {
    id: "find",
    type: "search",
    placeholder: "Find a function (/)",
    "aria-label": "Find a function",
    value: stateOf("find"),
  });
  box.oninput = () => setState({ find: box.value });
  return box;
}

/**
 * The frame that an arrow key leads to. Frames stand in depth-first order.
 * @param {HTMLElement[]} frames
 * @param {number} at
 * @param {string} key
 */
function neighbourFrame(frames, at, key) {
  const step = { ArrowUp: [-1, -1], ArrowDown: [1, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] }[
    key
  ];
  if (!step) return undefined;
  const depth = Number(frames[at].dataset.depth) + step[1];
  const ahead =
    step[0] < 0
      ? frames.slice(0, at).reverse()
      : frames.slice(at + 1, step[1] ? at + 2 : undefined);
  return ahead.find((frame) => Number(frame.dataset.depth) === depth);
}

/**
 * @template {Frame & {children: () => Tree[]}} Tree
 * @param {object} options
 * @param {Tree[]} options.roots
 * @param {(frame: Tree) => string} options.colour
 * @param {(frame: Tree) => string} options.describe
 * @param {Child[]} options.controls
 * @param {Child} options.key Says what the colours mean.
 */
export function flameGraph({ roots, colour, describe, controls, key }) {
  const trail = trailTo(roots, stateOf("zoom"));
  const tops = trail.length > 0 ? trail.slice(-1) : roots;
  const whole = tops.reduce((sum, { total }) => sum + total, 0);
  const matches = searchTest();
  const hint = "Click a frame, or go to it with the arrow keys and press Enter, to zoom in.";
  const status = html("p", { class: "hint", id: "status-flame", "aria-live": "polite" }, hint);
  /** @type {HTMLElement[]} */
  const frames = [];
  let deepest = 0;

  /** @type {(frame: Tree, depth: number, left: number, width: number) => void} */
  const addFrame = (frame, depth, left, width) => {
    const isZoomed = frame.key === tops[0].key;
    const kind = matches
      ? matches(frame.name)
        ? "match"
        : "other"
      : depth + 1 < trail.length
        ? "other"
        : null;
    const element = html(
      "button",
      {
        id: isZoomed ? "frame-zoomed" : null,
        class: kind,
        tabindex: isZoomed ? 0 : -1,
        style: `top:${depth * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;--colour:${colour(frame)}`,
        "data-depth": depth,
        "data-name": frame.name,
      },
      width > 0.02 && frame.name,
    );
    element.onmouseenter = element.onfocus = () => (status.textContent = describe(frame));
    element.onclick = () => {
      setState({ zoom: frame.key });
      document.getElementById("frame-zoomed")?.focus({ preventScroll: true });
    };
    frames.push(element);
    deepest = Math.max(deepest, depth);
  };

  const above = trail.slice(0, -1);
  above.forEach((frame, depth) => addFrame(frame, depth, 0, 1));
  // A stack of its own, since call paths can be deeper than the browser's.
  const open = [{ level: tops, next: 0, left: 0 }];
  for (let top; (top = open.at(-1));) {
    const frame = top.level[top.next++];
    if (!frame || !(frame.total / whole >= NARROWEST_FRAME)) {
      open.pop();
      continue;
    }
    addFrame(frame, above.length + open.length - 1, top.left, frame.total / whole);
    open.push({ level: frame.children(), next: 0, left: top.left });
    top.left += frame.total / whole;
  }

  const graph = html(
    "div",
    { class: "flame", id: "flame", style: `height:${(deepest + 1) * FRAME_HEIGHT}px` },
    frames,
  );
  graph.onkeydown = (event) => {
    const next = neighbourFrame(
      frames,
      frames.findIndex((frame) => frame === event.target),
      event.key,
    );
    if (!next) return;
    event.preventDefault();
    next.focus();
  };
  return [
    toolbar(
      searchBox(),
      controls,
      trail.length > 0 && button("zoom-out", "Zoom out", () => setState({ zoom: null })),
    ),
    html(
      "section",
      { class: "pane" },
      key,
      html(
        "div",
        { class: "scroll", id: "scroll-flame" },
        frames.length > 0 ? graph : message("No samples fall here."),
      ),
      status,
    ),
  ];
}
