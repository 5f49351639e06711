// What the user has chosen. It lives in the URL's fragment, so that it can be bookmarked or sent.

/** @typedef {Record<string, string | number | null>} StateChange Null and "" remove a key. */

let chosen = new URLSearchParams(location.hash.slice(1));
let stateListener = () => {};

/** @param {string} key */
export function stateOf(key) {
  return chosen.get(key) ?? "";
}

/**
 * The id under `key` if it is one of `list`, and else `otherwise`.
 * @param {string} key
 * @param {ArrayLike<unknown>} list
 */
export function chosenId(key, list, otherwise = -1) {
  const id = /^\d+$/.test(stateOf(key)) ? Number(stateOf(key)) : Infinity;
  return id < list.length ? id : otherwise;
}

/**
 * The word under `key` if it is one of `words`, and else the first of them.
 * @param {string} key
 * @param {string[]} words
 */
export function chosenWord(key, words) {
  return words.includes(stateOf(key)) ? stateOf(key) : words[0];
}

/** @param {StateChange} change */
export function urlAfter(change) {
  const next = new URLSearchParams(chosen);
  for (const [key, value] of Object.entries(change)) {
    if (value === null || value === "") next.delete(key);
    else next.set(key, String(value));
  }
  return `#${next}`;
}

/**
 * The browser's Back button undoes a change of tab, filter or zoom, but not each step in a list.
 * @param {StateChange} change
 */
export function setState(change) {
  const url = urlAfter(change);
  chosen = new URLSearchParams(url.slice(1));
  if (["tab", "from", "lanes", "zoom"].some((key) => key in change))
    history.pushState(null, "", url);
  else history.replaceState(null, "", url);
  stateListener();
}

/** @param {() => void} listener */
export function watchState(listener) {
  stateListener = listener;
  addEventListener("hashchange", () => {
    chosen = new URLSearchParams(location.hash.slice(1));
    listener();
  });
}
