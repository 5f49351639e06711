import { html } from "./dom.js";

/**
 * A canvas that is sharp on any screen, with the page's font.
 * @param {string} id
 * @param {string} label
 * @param {number} width
 * @param {number} height
 */
export function makeCanvas(id, label, width, height) {
  const canvas = html("canvas", {
    id,
    role: "img",
    "aria-label": label,
    width: Math.round(width * devicePixelRatio),
    height: Math.round(height * devicePixelRatio),
    style: `width:${width}px;height:${height}px`,
  });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  return { canvas, pen };
}

/** @param {string} name Of a variable in the style sheet. */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}
