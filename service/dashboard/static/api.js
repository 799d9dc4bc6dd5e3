// Requests to the server. The token is kept for this tab alone, and taken out of the address bar.

export class Locked extends Error {}

export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", "/");
  }
}

export async function request(path, { body, ...options } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`/api/${path}`, { ...options, headers, body: body && JSON.stringify(body) }).catch(
    (error) => Promise.reject(options.signal?.aborted ? error : new Error("Worktop is not answering. Has it stopped?")),
  );
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new (response.status === 401 ? Locked : Error)(error);
}

export const json = async (path, options) => (await request(path, options)).json();

export async function* lines(path, signal) {
  const reader = (await request(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const whole = (rest + piece.value).split("\n");
    rest = whole.pop();
    for (const line of whole) yield JSON.parse(line);
  }
}
