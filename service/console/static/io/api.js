// HTTP API client. The API key is kept in sessionStorage and sent only in the Authorization header.

const STORAGE_KEY = "callrouter.key";

export const session = {
  hasKey: () => sessionStorage.getItem(STORAGE_KEY) !== null,
  storeKey: (key) => sessionStorage.setItem(STORAGE_KEY, key),
  clearKey: () => sessionStorage.removeItem(STORAGE_KEY),
  /** Called with the error message on HTTP 401. */
  onUnauthorized: () => {},
  /** Called after each change to a router, with the function that undoes it. */
  onChange: () => {},
  /** False for a read-only key. */
  canEdit: true,
};

/** Returns `content` if the session's key may edit, otherwise false. */
export const showIfEditable = (content) => session.canEdit && content;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Resolves to the Response, or throws ApiError. A Blob `body` is sent raw and any other as JSON; an
 * array in `query` becomes a repeated parameter.
 */
async function sendRequest(method, path, { body, query = {}, accept = "*/*", signal, etag } = {}) {
  const url = new URL(`v1${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    [value ?? []].flat().forEach((item) => url.searchParams.append(name, item));
  }
  const key = sessionStorage.getItem(STORAGE_KEY);
  const headers = { Authorization: `Bearer ${key}`, Accept: accept };
  if (etag) headers["If-Match"] = etag;
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method, headers, body, signal, cache: "no-store" }).catch(
    (error) => {
      if (signal?.aborted) throw error;
      throw new ApiError("The service cannot be reached. Check the connection and try again.");
    },
  );
  if (response.ok) return response;
  const responseBody = await response.json().catch(() => null);
  const message =
    responseBody?.error?.message ?? `The service answered with error ${response.status}.`;
  if (response.status === 401 && key === sessionStorage.getItem(STORAGE_KEY))
    session.onUnauthorized(message);
  throw new ApiError(message, response.status);
}

function createClient(prefix) {
  /** Resolves to the parsed body, with `undoChange` if the request created a history entry. */
  const requestJson = async (method, path, options) => {
    const response = await sendRequest(method, prefix + path, options);
    const responseBody = response.status === 204 ? {} : await response.json();
    return attachUndo(responseBody, response.headers.get("History-Entry"));
  };
  /** Returns `responseBody`, with `undoChange` added if `historyEntryId` is set. */
  const attachUndo = (responseBody, historyEntryId) => {
    if (!historyEntryId) return responseBody;
    const undoChange = () => requestJson("POST", `/history/${historyEntryId}/undo`, { body: {} });
    session.onChange(undoChange);
    return { ...responseBody, undoChange };
  };
  const bindMethod = (method) => (path, body, query, etag) =>
    requestJson(method, path, { body, query, etag });
  return {
    attachUndo,
    send: (method, path, options) => sendRequest(method, prefix + path, options),
    get: (path, query) => requestJson("GET", path, { query }),
    post: bindMethod("POST"),
    put: bindMethod("PUT"),
    patch: bindMethod("PATCH"),
    delete: (path, query) => requestJson("DELETE", path, { query }),
    getBlob: async (path, query) => (await sendRequest("GET", prefix + path, { query })).blob(),
    /** Posts `utterance`, a string or an audio File, to `path`. */
    postUtterance: (path, utterance, query) =>
      utterance instanceof File
        ? requestJson("POST", path, {
            body: utterance,
            query: { ...query, filename: utterance.name },
          })
        : requestJson("POST", path, { body: { text: utterance }, query }),
  };
}

export const serviceApi = createClient("");

/** Returns an API client for the router `name`. */
export const createRouterApi = (name) => createClient(`/routers/${encodeURIComponent(name)}`);

/** Returns the API path of the destination `name`, relative to its router. */
export const getDestinationPath = (name) => `/destinations/${encodeURIComponent(name)}`;

/** Yields each object in the NDJSON body of `response`. */
export async function* readJsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
