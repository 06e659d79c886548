// The finished captures: open, download, delete, and compare two.
{
    const compare = typedById("compare", HTMLButtonElement);
    /** @type {Capture[]} */
    let finished = [];
    /** @type {EventSupport[]} */
    let events = [];
    /** @type {Set<number>} */
    const ticked = new Set();

    const chosen = () => finished.filter(({ id }) => ticked.has(id));

    const showComparison = () => {
        const pair = chosen();
        const comparable = pair.length === 2 && pair[0].event === pair[1].event;
        const problem = pair.length === 2 ? "Tick two of the same event" : "Tick two captures";
        compare.disabled = !comparable;
        setText(byId("compare-hint"), comparable ? "The older one is the base" : problem);
    };

    /**
     * Fetched rather than linked to, so that a refusal can be shown with its hint.
     * @param {Capture} capture @param {string} format
     */
    const download = async ({ id }, format) => {
        const response = await callApi(routeUrl(`profiles/${id}`, { format }));
        const name = /filename="?([^";]+)/.exec(response.headers.get("Content-Disposition") || "");
        const file = new Blob([await response.blob()], { type: "application/octet-stream" });
        const href = URL.createObjectURL(file);
        element("a", { href, download: name ? name[1] : `${id}.${format}` }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60000);
    };

    /** @param {Capture} capture */
    const downloadControls = (capture) => {
        const formats = events.find(({ event }) => event === capture.event)?.formats || ["pprof"];
        const menu = element(
            "select",
            { ariaLabel: `Format of capture ${capture.id}` },
            ...formats.map((format) => element("option", { value: format }, format))
        );
        const onclick = () => perform(() => download(capture, menu.value));
        const button = element("button", { className: "download", onclick }, "Download");
        return element("span", { className: "joined" }, menu, button);
    };

    /**
     * A capture cannot be taken again, so this asks twice.
     * @param {Capture} capture
     */
    const deleteButton = ({ id }) => {
        const button = element("button", { className: "delete" }, "Delete");
        button.onblur = button.onmouseleave = () => {
            button.classList.remove("primary");
            setText(button, "Delete");
        };
        button.onclick = () => {
            if (button.classList.contains("primary")) {
                perform(() => callApi(routeUrl(`profiles/${id}`), { method: "DELETE" }));
            }
            button.classList.add("primary");
            setText(button, "Really?");
        };
        return button;
    };

    /** @param {Capture} capture */
    const tickBox = ({ id }) => {
        const box = element("input", { type: "checkbox", ariaLabel: `Compare capture ${id}` });
        box.onchange = () => {
            ticked[box.checked ? "add" : "delete"](id);
            showComparison();
        };
        return box;
    };

    /** @param {Capture} capture */
    const createRow = (capture) => {
        const started = new Date(capture.started);
        const duration = element("td", { className: "number" });
        const workers = element("td", { className: "number" });
        const actions = [
            viewerLink(capture.id, "Open"),
            viewerLink(capture.id, "Text", { format: "text" }),
            downloadControls(capture),
            deleteButton(capture),
        ];
        const node = element(
            "tr",
            { id: `capture-${capture.id}` },
            element("td", {}, tickBox(capture)),
            element(
                "td",
                {},
                element("strong", {}, capture.event),
                capture.origin === "incident" ? " of an incident" : "",
                element("small", {}, `${capture.id} · ${describeSampling(capture)}`)
            ),
            element(
                "td",
                { title: capture.started },
                started.toLocaleTimeString(),
                element("small", {}, started.toLocaleDateString([], { dateStyle: "medium" }))
            ),
            duration,
            workers,
            element("td", {}, element("div", { className: "actions" }, ...actions))
        );
        /** @param {Capture} now */
        const update = (now) => {
            setText(duration, formatSeconds(now.duration_seconds));
            setText(workers, String(now.workers));
        };
        return { node, update };
    };

    const showHistory = liveList(byId("history"), (capture) => capture.id, createRow);

    /** @param {Status} status */
    const showLimit = ({ limits, directory }) => {
        let limit = `keeps the last ${limits.history}`;
        if (directory) {
            const used = formatQuantity(directory.used_bytes, "bytes");
            const room = formatQuantity(directory.limit_bytes, "bytes");
            limit = `on disk for ${formatSeconds(directory.keep_seconds)}: ${used} of ${room}`;
        }
        setText(byId("history-limit"), limit);
        setText(byId("history-note"), directory?.note || "");
    };

    compare.onclick = () => {
        const [newer, older] = chosen();
        window.open(routeUrl(`profiles/${newer.id}`, { base: older.id, format: "html" }));
    };

    panels.push((status, captures) => {
        events = status.events;
        finished = captures.filter(({ state }) => state === "finished");
        showHistory(finished);
        showComparison();
        byId("history-table").hidden = finished.length === 0;
        byId("no-history").hidden = finished.length > 0;
        showLimit(status);
    });
}
