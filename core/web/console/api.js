// The console's link to the server, and what its panels share.

/**
 * @typedef {object} Capture
 * @property {number} id
 * @property {string} event
 * @property {string} engine
 * @property {"running" | "finished"} state
 * @property {"start" | "profile" | "pprof" | "stats" | "incident" | "diagnose"} origin
 * @property {string} started
 * @property {number} seconds
 * @property {number} duration_seconds
 * @property {number} remaining_seconds
 * @property {number} [hz]
 * @property {number} [interval]
 * @property {number} workers
 * @property {{stop?: string}} urls
 *
 * @typedef {object} Engine
 * @property {string} engine
 * @property {boolean} available
 * @property {boolean} [default]
 * @property {string} [reason]
 * @property {string} [hint]
 *
 * @typedef {object} EventSupport
 * @property {string} event
 * @property {string} title
 * @property {string} unit
 * @property {string[]} formats
 * @property {boolean} available
 * @property {Engine[]} engines
 *
 * @typedef {object} Directory
 * @property {number} keep_seconds
 * @property {number} limit_bytes
 * @property {number} used_bytes
 * @property {string | null} note
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {string} server
 * @property {number} started
 * @property {{pid: number, cpu_seconds: number, draining: {since: string} | null}[]} workers
 * @property {Capture[]} running
 * @property {{limit_bytes: number, used_bytes: number}} memory
 * @property {{history: number}} limits
 * @property {Directory | null} directory
 * @property {string[]} continuous
 * @property {EventSupport[]} events
 *
 * @typedef {(status: Status, captures: Capture[]) => void} Panel
 */

/**
 * Each panel's file adds the function that redraws it.
 * @type {Panel[]}
 */
const panels = [];

const MOUNT_URL = location.origin + location.pathname.replace(/\/*$/, "/");

class ApiError extends Error {
    /** @param {string} message @param {string} hint */
    constructor(message, hint) {
        super(message);
        this.hint = hint;
    }
}

class NoAnswer extends ApiError {
    constructor() {
        super("A request got no answer.", "It may not have been carried out.");
    }
}

/**
 * Leaves out empty parameters.
 * @param {string} route @param {Record<string, string | number>} parameters
 */
function routeUrl(route, parameters = {}) {
    const url = new URL(MOUNT_URL + route);
    for (const [name, value] of Object.entries(parameters)) {
        if (value !== "") {
            url.searchParams.set(name, String(value));
        }
    }
    return url.href;
}

/** @param {Response} response */
async function readApiError(response) {
    const type = response.headers.get("Content-Type") || "";
    if (type.includes("json")) {
        const { message, hint } = await response.json();
        return new ApiError(message, hint || "");
    }
    if (type.includes("text/plain")) {
        const [message, ...hint] = (await response.text()).trim().split("\n");
        return new ApiError(message, hint.join("\n").trim());
    }
    return new ApiError(
        `The server answered ${response.status} ${response.statusText}`.trim(),
        "That answer is not the profiler's. Check the server's access rules and error log."
    );
}

/** @param {string} url @param {RequestInit} options @param {number} timeoutSeconds */
async function callApi(url, options = {}, timeoutSeconds = 60) {
    const deadline = new AbortController();
    const signal = deadline.signal;
    setTimeout(() => deadline.abort(), timeoutSeconds * 1000);
    const response = await fetch(url, { cache: "no-store", signal, ...options }).catch(() => {
        throw new NoAnswer();
    });
    if (!response.ok) {
        throw await readApiError(response);
    }
    return response;
}

/** @param {string} id @param {unknown} error */
function showAlert(id, error) {
    const [message, hint] = byId(id).children[0].children;
    setText(message, error instanceof Error ? error.message : String(error));
    setText(hint, error instanceof ApiError ? error.hint : "");
    byId(id).classList.toggle("no-answer", error instanceof NoAnswer);
    byId(id).hidden = false;
}

/**
 * Does what the user asked for, shows the error if it fails, and brings the panels up to date.
 * @param {() => Promise<unknown>} action
 */
async function perform(action) {
    byId("error").hidden = true;
    await action().catch((error) => showAlert("error", error));
    await refreshPanels();
}

/**
 * Keeps a container's children in step with a list. A row stays as long as its item does, so a
 * refresh takes away neither the focus nor an open menu.
 * @template Item
 * @param {HTMLElement} container
 * @param {(item: Item) => string | number} keyOf
 * @param {(item: Item) => {node: HTMLElement, update?: (item: Item) => void}} createRow
 * @returns {(items: Item[]) => void}
 */
function liveList(container, keyOf, createRow) {
    /** @type {Map<string | number, ReturnType<createRow>>} */
    const rows = new Map();
    return (items) => {
        const keys = new Set(items.map(keyOf));
        for (const [key, row] of rows) {
            if (!keys.has(key)) {
                row.node.remove();
                rows.delete(key);
            }
        }
        items.forEach((item, index) => {
            const row = rows.get(keyOf(item)) || createRow(item);
            rows.set(keyOf(item), row);
            if (container.children[index] !== row.node) {
                container.insertBefore(row.node, container.children[index] || null);
            }
            if (row.update) {
                row.update(item);
            }
        });
    };
}

/**
 * "timer at 100 Hz"
 * @param {Capture} capture
 */
function describeSampling({ engine, hz, interval }) {
    return hz ? `${engine} at ${hz} Hz` : interval ? `${engine}, interval ${interval}` : engine;
}

/** @param {number} id @param {string} text @param {Record<string, string | number>} view */
function viewerLink(id, text, view = {}) {
    const href = routeUrl(`profiles/${id}`, { format: "html", ...view });
    return element("a", { className: "button open", href, target: "_blank" }, text);
}

/**
 * The local time, with the date unless that is today's.
 * @param {number} unixSeconds
 */
function formatClock(unixSeconds) {
    const time = new Date(Math.round(unixSeconds) * 1000);
    const isToday = time.toDateString() === new Date().toDateString();
    const day = time.toLocaleDateString([], { month: "short", day: "numeric" });
    return (isToday ? "" : `${day} `) + time.toLocaleTimeString();
}

/**
 * Returns a function for a panel to call, which hands `show` the answer from `url` every few
 * seconds. After a failure the panel keeps what it has: the header says if the server has gone.
 * @template Answer
 * @param {string} url @param {(answer: Answer) => void} show
 */
function slowPoll(url, show) {
    const PAUSE_MS = 5000;
    let dueAt = 0;
    return () => {
        if (performance.now() >= dueAt) {
            dueAt = Infinity;
            callApi(url)
                .then((response) => response.json())
                .finally(() => (dueAt = performance.now() + PAUSE_MS))
                .then(show, () => null);
        }
    };
}
