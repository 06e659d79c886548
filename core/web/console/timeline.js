// The continuous recording: drag over a spike to open its flame graph, or to compare it.
{
    /** @typedef {{from: number, until: number, cpu_seconds: number}} Step */

    const REFRESH_MS = 5000;
    const FEWEST_SLOTS = 30;

    /** @type {Step[]} */
    let steps = [];
    /** The `from` of the steps at which the selection began and now ends. */
    let anchor = NaN;
    let head = NaN;
    let fetchedAt = -Infinity;

    const chart = element("div", {
        id: "timeline",
        tabIndex: 0,
        ariaLabel: "CPU over time. Arrow keys choose a step, with Shift several.",
    });
    const peak = element("span", { className: "muted" });
    const choice = element("span", { id: "timeline-choice", className: "muted" });
    const open = element("a", { id: "timeline-open", className: "button", target: "_blank" });
    const compare = element("a", { id: "timeline-compare", className: "button", target: "_blank" });
    const [start, end] = [element("span", {}), element("span", {})];
    const section = element(
        "section",
        { hidden: true },
        element(
            "div",
            { className: "title" },
            element("h2", {}, "Recent CPU"),
            peak,
            element("span", { className: "spacer" }),
            choice,
            open,
            compare
        ),
        chart,
        element("p", { id: "timeline-axis", className: "muted" }, start, end)
    );
    open.append("Flame graph");
    compare.append("Compare with before");
    byId("capture").closest(".column")?.prepend(section);

    /** @param {number} unixSeconds */
    const clock = (unixSeconds) => new Date(Math.round(unixSeconds) * 1000).toLocaleTimeString();

    /**
     * A step that has only just begun would turn one sample into a spike.
     * @param {Step} step
     */
    const coresOf = (step) => step.cpu_seconds / Math.max(1, step.until - step.from);

    /** @param {Step} step */
    const isChosen = ({ from }) => from >= Math.min(anchor, head) && from <= Math.max(anchor, head);

    const showChoice = () => {
        const chosen = steps.filter(isChosen);
        open.hidden = chosen.length === 0;
        compare.hidden = chosen.length === 0 || chosen[0] === steps[0];
        if (chosen.length === 0) {
            setText(choice, "Drag over a spike");
            return;
        }
        const span = { from: chosen[0].from, until: chosen[chosen.length - 1].until };
        setText(choice, `${clock(span.from)} to ${clock(span.until)}`);
        open.href = routeUrl("recent", { ...span, format: "html" });
        compare.href = routeUrl("recent", { ...span, base: "before", format: "html" });
    };

    let scale = 1;
    const showBars = liveList(
        chart,
        /** @param {Step} step */ (step) => step.from,
        () => {
            const bar = element("i", {});
            const node = element("div", {}, bar);
            /** @param {Step} step */
            const update = (step) => {
                node.title = `${clock(step.from)}: ${coresOf(step).toFixed(2)} cores`;
                node.classList.toggle("chosen", isChosen(step));
                node.style.width = `${100 / Math.max(FEWEST_SLOTS, steps.length)}%`;
                bar.style.height = `${(100 * coresOf(step)) / scale}%`;
            };
            return { node, update };
        }
    );

    const draw = () => {
        const highest = Math.max(0, ...steps.map(coresOf));
        scale = Math.max(0.1, highest);
        section.hidden = steps.length === 0;
        setText(peak, `peak ${highest.toFixed(2)} cores`);
        setText(start, steps.length >= FEWEST_SLOTS ? clock(steps[0].from) : "");
        setText(end, steps.length > 0 ? clock(steps[steps.length - 1].until) : "");
        showBars(steps);
        showChoice();
    };

    /** @param {number} index @param {boolean} extend */
    const choose = (index, extend) => {
        head = steps[Math.max(0, Math.min(steps.length - 1, index))].from;
        anchor = extend && !isNaN(anchor) ? anchor : head;
        draw();
    };

    /** @param {PointerEvent} event */
    const indexUnder = ({ clientX }) =>
        [...chart.children].filter((bar) => bar.getBoundingClientRect().right <= clientX).length;

    chart.onpointerdown = (event) => {
        chart.setPointerCapture(event.pointerId);
        choose(indexUnder(event), event.shiftKey);
    };
    chart.onpointermove = (event) => {
        if (chart.hasPointerCapture(event.pointerId)) {
            choose(indexUnder(event), true);
        }
    };
    chart.onkeydown = (event) => {
        if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
            const at = steps.findIndex(({ from }) => from === head);
            choose(at < 0 ? Infinity : at + (event.key === "ArrowLeft" ? -1 : 1), event.shiftKey);
            event.preventDefault();
        }
    };

    panels.push(async ({ continuous }) => {
        if (!continuous.includes("cpu")) {
            steps = [];
        } else if (performance.now() - fetchedAt >= REFRESH_MS) {
            fetchedAt = performance.now();
            // If the server has gone, the header says so; keep showing what we have.
            steps = await callApi(routeUrl("recent/steps"))
                .then((response) => response.json())
                .catch(() => steps);
        }
        draw();
    });
}
