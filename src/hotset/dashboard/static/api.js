// The key moves from the link into this tab's storage, and so out of the address bar.

// A suspended server accepts a connection, and then says nothing.
const TIMEOUT_MS = 8000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class Unreachable extends Error {
  constructor(cause) {
    super("hotset did not answer.", { cause });
    this.silent = ["TimeoutError", "AbortError"].includes(cause.name);
  }
}

/** Returns the conversation that the link names, if any. */
export function takeKey() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("key")) return null;
  sessionStorage.setItem("key", encodeURIComponent(given.get("key")));
  history.replaceState(null, "", location.pathname);
  return given.get("id");
}

/** Null if nothing has changed since the version `seen`. */
export async function ask(route, query, method = "GET") {
  let response, body;
  try {
    response = await fetch(`api/${route}?${new URLSearchParams(query)}`, {
      method,
      headers: { "x-hotset-key": sessionStorage.getItem("key") ?? "" },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const isJson = response.headers.get("content-type")?.startsWith("application/json");
    body = isJson ? await response.json() : null;
  } catch (error) {
    throw new Unreachable(error);
  }
  if (response.ok) return body;
  throw new Refused(response.status, typeof body?.error === "string" ? body.error : response.statusText);
}
