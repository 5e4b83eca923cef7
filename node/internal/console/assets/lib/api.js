// Calls to the HTTP API of the node that served the page.

/** A frozen node accepts a connection and says nothing, so a look has a limit. */
const lookMillis = 10_000;

// Relative to the page, for proxies that add a prefix; without a login from the address bar, which fetch refuses.
const root = new URL("api/v1/", location.origin + location.pathname);

/** A refusal, or with status 0 no answer at all. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string[]} path */
function urlOf(path) {
  if (path.some((name) => name === "." || name === "..")) {
    throw new ApiError(400, "a browser cannot ask for a name that is only dots; use the command line");
  }
  return new URL(path.map(encodeURIComponent).join("/"), root);
}

/**
 * @param {URL} url
 * @param {RequestInit} init
 */
async function request(url, init) {
  let response;
  try {
    response = await fetch(url, init);
  } catch {
    const unsure = init.method ? ", so the change may or may not have been made" : "";
    throw new ApiError(0, `no answer from ${location.host}${unsure}. Every other node serves this console too.`);
  }
  const answer = response.status === 204 ? {} : await response.json().catch(() => null);
  if (!response.ok || !answer) throw new ApiError(response.status, answer?.error ?? `the node answered ${response.status}`);
  return answer;
}

/**
 * @param {string[]} path
 * @param {Record<string, string | number>} [query]
 */
export async function get(path, query = {}) {
  const url = urlOf(path);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  return request(url, { signal: AbortSignal.timeout(lookMillis) });
}

/**
 * @param {"POST" | "PUT" | "DELETE"} method
 * @param {string[]} path
 * @param {object} [body]
 */
export async function change(method, path, body) {
  return request(urlOf(path), { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}
