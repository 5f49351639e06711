// Builds elements. Strings become text nodes and never markup, so users' names are safe anywhere.
import { chosenWord, setState, urlAfter } from "../model/state.js";
/** @import { StateChange } from "../model/state.js" */

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} id
 * @param {string} label
 * @param {() => void} action
 * @param {Attributes} attributes
 */
export function button(id, label, action, attributes = {}) {
  const element = html("button", { id, type: "button", ...attributes }, label);
  element.onclick = action;
  return element;
}

/**
 * @param {Child} label
 * @param {StateChange} change
 */
export function link(label, change) {
  const element = html("a", { href: urlAfter(change) }, label);
  element.onclick = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    setState(change);
  };
  return element;
}

/**
 * Buttons of which one is pressed. Its word is the state under `key`.
 * @param {string} key
 * @param {string[]} words
 * @param {StateChange} reset What else a new choice changes.
 */
export function choice(key, words, reset = {}) {
  const buttons = words.map((word) =>
    button(`${key}-${word}`, word, () => setState({ [key]: word, ...reset }), {
      "aria-pressed": word === chosenWord(key, words),
    }),
  );
  return html("span", { class: "choice", role: "group" }, buttons);
}

/**
 * @param {string} key Of the state.
 * @param {string} label
 * @param {[string | number, string][]} options Each value with its text.
 * @param {string | number} current
 */
export function menu(key, label, options, current) {
  const select = html(
    "select",
    { id: `menu-${key}` },
    options.map(([value, text]) => html("option", { value }, text)),
  );
  select.value = String(current);
  select.onchange = () => setState({ [key]: select.value });
  return html("label", {}, label, select);
}

/** @param {...(Child | Child[])} children */
export function toolbar(...children) {
  return html("div", { class: "toolbar" }, ...children);
}

/**
 * A titled box whose content scrolls, and keeps its place when the page is drawn again.
 * @param {string} id
 * @param {Child | Child[]} title
 * @param {...(Child | Child[])} content
 */
export function pane(id, title, ...content) {
  return html(
    "section",
    { class: "pane", id: `pane-${id}` },
    html("h2", {}, title),
    html("div", { class: "scroll", id: `scroll-${id}` }, ...content),
  );
}

/** @param {(string | false)[]} notes */
export function noteList(notes) {
  const items = notes.filter(Boolean).map((note) => html("li", {}, note));
  return items.length > 0 && html("ul", { class: "notes" }, items);
}

/** @param {string} text */
export function message(text) {
  return html("p", { class: "message" }, text);
}
