// What the panels for /sched and /counters share.

/**
 * @typedef {object} MeasuredWorker
 * @property {number} pid
 * @property {string} state
 */

/**
 * Has the form `ROUTE-form` call that route, and shows what `draw` makes of the answer.
 * @template {{notes: string[]}} Answer
 * @param {string} route
 * @param {(answer: Answer) => Node[]} draw
 */
function measuringPanel(route, draw) {
    const form = typedById(`${route}-form`, HTMLFormElement);
    const button = typedById(`${route}-start`, HTMLButtonElement);
    /** @param {boolean} busy */
    const showBusy = (busy) => {
        button.disabled = busy;
        setText(button, busy ? "Measuring…" : "Measure");
    };

    form.addEventListener("submit", (event) => {
        const fields = Object.fromEntries(
            [...new FormData(form)].map(([name, value]) => [name, String(value)])
        );
        event.preventDefault();
        showBusy(true);
        perform(async () => {
            const url = routeUrl(route, fields);
            const response = await callApi(url, { method: "POST" }, Number(fields.seconds) + 30);
            /** @type {Answer} */
            const answer = await response.json();
            const notes = answer.notes.map((note) => element("p", { className: "note" }, note));
            byId(route).textContent = "";
            byId(route).append(...draw(answer), ...notes);
        }).finally(() => showBusy(false));
    });
}

/** @param {number | null} amount @param {string} unit */
function formatMeasured(amount, unit) {
    return amount === null ? "–" : formatQuantity(amount, unit);
}

/** @param {MeasuredWorker} worker */
function describeWorker({ pid, state }) {
    return state === "complete" ? String(pid) : `${pid} (${state})`;
}

/**
 * The first column has names, and the others figures.
 * @param {string} name @param {string[]} headings @param {string[][]} rows
 */
function figureTable(name, headings, rows) {
    /** @param {"th" | "td"} tag @param {string[]} texts */
    const row = (tag, texts) =>
        element(
            "tr",
            {},
            ...texts.map((text, at) => element(tag, { className: at > 0 ? "number" : "" }, text))
        );
    const head = element("thead", {}, row("th", headings));
    const body = element("tbody", {}, ...rows.map((texts) => row("td", texts)));
    const table = element("table", {}, head, body);
    return element("div", { className: `scrolling short ${name}` }, table);
}
