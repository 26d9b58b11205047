// The key moves from the link into this tab's storage, and so out of the address bar.

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key === null) return;
  sessionStorage.setItem("key", encodeURIComponent(key));
  history.replaceState(null, "", location.pathname);
}

/** Null if nothing has changed since the version `seen`. */
export async function ask(route, query, method = "GET") {
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, {
    method,
    headers: { "x-hotset-key": sessionStorage.getItem("key") ?? "" },
  });
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Refused(response.status, typeof body.error === "string" ? body.error : response.statusText);
  }
  return response.status === 204 ? null : response.json();
}
