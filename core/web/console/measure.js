// What the panels for /diagnose, latency, /sched and /counters share.

/**
 * @typedef {object} MeasuredWorker
 * @property {number} pid
 * @property {string} state
 */

/**
 * Has the form `PANEL-form` call `route`, and shows what `draw` makes of the answer.
 * @template {{notes: string[]}} Answer
 * @param {string} panel
 * @param {(answer: Answer) => Node[]} draw
 * @param {(response: Response) => Promise<Answer>} read
 */
function measuringPanel(panel, draw, route = panel, read = (response) => response.json()) {
    const form = typedById(`${panel}-form`, HTMLFormElement);
    const button = typedById(`${panel}-start`, HTMLButtonElement);
    const stamp = element("p", { className: "note stamp" });
    let answeredAt = NaN;
    let isSuperseded = false;
    /** When the server started, as last seen and as of the answer. */
    const starts = { latest: 0, measured: 0 };

    /** An answer fades once it is old, or is not the one that was last asked for. */
    const showAge = () => {
        const hasRestarted = starts.latest > starts.measured;
        const minutes = Math.floor((Date.now() / 1000 - answeredAt) / 60);
        const age = minutes > 0 ? `, ${formatSeconds(60 * minutes)} ago` : "";
        const restart = hasRestarted ? ", before the server restarted" : "";
        setText(stamp, `Measured at ${formatClock(answeredAt)}${age}${restart}`);
        byId(panel).classList.toggle("old", minutes > 0 || hasRestarted || isSuperseded);
    };
    panels.push(({ started }) => {
        starts.latest = Math.max(starts.latest, started);
        starts.measured = starts.measured || starts.latest;
        showAge();
    });

    const label = String(button.textContent);
    /** @param {boolean} busy */
    const showBusy = (busy) => {
        button.disabled = busy;
        setText(button, busy ? "Measuring…" : label);
    };

    form.addEventListener("submit", (event) => {
        const fields = Object.fromEntries(
            [...new FormData(form)].map(([name, value]) => [name, String(value).trim()])
        );
        event.preventDefault();
        showBusy(true);
        isSuperseded = true;
        showAge();
        perform(async () => {
            const url = routeUrl(route, fields);
            const response = await callApi(url, { method: "POST" }, Number(fields.seconds) + 30);
            const answer = await read(response);
            const notes = answer.notes.map((note) => element("p", { className: "note" }, note));
            byId(panel).replaceChildren(stamp, ...draw(answer), ...notes);
            answeredAt = Date.now() / 1000;
            isSuperseded = false;
            starts.measured = NaN; // the refresh that follows tells
            showAge();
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
 * The first column has names, and the others figures, but for a last one of `prose`.
 * @param {string} name @param {string[]} headings @param {string[][]} rows
 */
function figureTable(name, headings, rows, prose = false) {
    /** @param {number} at */
    const classOf = (at) =>
        at === 0 ? "" : prose && at === headings.length - 1 ? "prose" : "number";
    /** @param {"th" | "td"} tag @param {string[]} texts */
    const row = (tag, texts) =>
        element(
            "tr",
            {},
            ...texts.map((text, at) => element(tag, { className: classOf(at) }, text))
        );
    const head = element("thead", {}, row("th", headings));
    const body = element("tbody", {}, ...rows.map((texts) => row("td", texts)));
    const table = element("table", {}, head, body);
    return element("div", { className: `scrolling short ${name}` }, table);
}
