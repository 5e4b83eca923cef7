// What a page is, and how pages are addressed.

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element made once; it holds whatever takes input
 * @property {() => Promise<void>} refresh fetches and redraws the rest
 */

/**
 * @param {string} section
 * @param {string} [name]
 */
export function hrefOf(section, name) {
  return name === undefined ? `#/${section}` : `#/${section}/${encodeURIComponent(name)}`;
}

export function currentRoute() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, ...rest] = path.split("/");
  let name = rest.join("/");
  try {
    name = decodeURIComponent(name);
  } catch {
    // A lone "%" typed by hand stands for itself.
  }
  return { section, name, params: new URLSearchParams(query) };
}

/**
 * Keeps a page's setting in the address bar, so that Back and a reload find it again.
 * @param {string} name
 * @param {string} value
 */
export function setParam(name, value) {
  const { params } = currentRoute();
  if (value) params.set(name, value);
  else params.delete(name);
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + (params.size > 0 ? `?${params}` : ""));
}

/** Has the page refreshed now, not at its next turn. */
export function refreshSoon() {
  dispatchEvent(new Event("refresh"));
}
