// Addresses are relative, so that the page also works under /k/KEY/ and behind a proxy.

export const UNREACHABLE = "The server does not answer. Is it still running?";

export class ServerError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const address = () => new URL(".", location.origin + location.pathname).href;

export async function call(path, body, signal) {
  const headers = { "Content-Type": "application/json", "Editor-Version": "playground" };
  let reply;
  try {
    reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  } catch {
    throw new ServerError(0, UNREACHABLE);
  }
  const fields = await reply.json().catch(() => null);
  if (reply.ok && fields) return fields;
  throw new ServerError(reply.status, fields?.error?.message ?? `The server answered with status ${reply.status}.`);
}

/** This page's address with another key in it. */
export const addressWith = (key) => `${address().replace(/k\/[^/]+\/$/, "")}k/${encodeURIComponent(key)}/`;

/** Never fails: a server that cannot be reached has the status "offline". */
export async function health(base = "") {
  try {
    return await (await fetch(`${base}health`, { signal: AbortSignal.timeout(10_000) })).json();
  } catch {
    return { status: "offline" };
  }
}
