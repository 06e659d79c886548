// The continuous recording: drag over a spike to open its flame graph, or to compare it.
{
    /** @typedef {{from: number, until: number, cpu_seconds: number}} Step */

    const REFRESH_MS = 5000;
    const STEP_SECONDS = 10;
    const SHORTEST_AXIS_SECONDS = 300;
    const LONGEST_AXIS_SECONDS = 3600;
    const MOST_TIME_MARKS = 7;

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
    const levels = element("div", { id: "timeline-levels" });
    const times = element("div", { id: "timeline-times" });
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
        element("div", { id: "timeline-frame" }, levels, times, chart)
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

    /** @param {number} least @returns {number} A round number that is at least as large. */
    const roundUp = (least) => {
        const unit = 10 ** Math.floor(Math.log10(least));
        return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((each) => each * unit >= least) || 10);
    };

    /** What the chart covers. Bars stand at their times, so a pause in the recording is a gap. */
    const axis = { from: 0, seconds: 1, cores: 1 };
    /** The time that the selection is compared with. */
    let before = { from: NaN, until: NaN };

    /** @param {number} seconds */
    const widthOf = (seconds) => `${(100 * seconds) / axis.seconds}%`;

    const showChoice = () => {
        const chosen = steps.filter(isChosen);
        open.hidden = chosen.length === 0;
        compare.hidden = chosen.length === 0 || chosen[0] === steps[0];
        if (chosen.length === 0) {
            before = { from: NaN, until: NaN };
            setText(choice, "Drag over a spike");
            return;
        }
        const span = { from: chosen[0].from, until: chosen[chosen.length - 1].until };
        const used = chosen.reduce((sum, step) => sum + step.cpu_seconds, 0);
        const cores = coresOf({ ...span, cpu_seconds: used }).toFixed(2);
        before = { from: 2 * span.from - span.until, until: span.from };
        setText(choice, `${clock(span.from)} to ${clock(span.until)} · ${cores} cores`);
        open.href = routeUrl("recent", { ...span, format: "html" });
        compare.href = routeUrl("recent", { ...span, base: "before", format: "html" });
    };

    const showBars = liveList(
        chart,
        /** @param {Step} step */ (step) => step.from,
        () => {
            const bar = element("i", {});
            const node = element("div", {}, bar);
            /** @param {Step} step */
            const update = (step) => {
                const { from, until } = step;
                const isRunning = step === steps[steps.length - 1];
                node.title = `${clock(from)}: ${coresOf(step).toFixed(2)} cores`;
                node.classList.toggle("chosen", isChosen(step));
                node.classList.toggle("before", until > before.from + 1 && from < before.until);
                node.style.left = widthOf(from - axis.from);
                node.style.width = widthOf(isRunning ? STEP_SECONDS : until - from);
                bar.style.height = `${(100 * coresOf(step)) / axis.cores}%`;
            };
            return { node, update };
        }
    );

    /** @param {string} text @param {"left" | "bottom"} side @param {string} position */
    const mark = (text, side, position) => {
        const node = element("p", {}, element("span", {}, text));
        node.style[side] = position;
        return node;
    };

    const showAxes = () => {
        const level = (/** @type {number} */ share) =>
            mark(`${Number((share * axis.cores).toPrecision(3))}`, "bottom", `${100 * share}%`);
        levels.replaceChildren(...[0, 0.5, 1].map(level));

        const least = axis.seconds / 60 / MOST_TIME_MARKS;
        const gap = 60 * ([1, 2, 5].find((each) => each >= least) || 10);
        const marks = [];
        for (let at = Math.ceil(axis.from / gap) * gap; at <= axis.from + axis.seconds; at += gap) {
            const text = new Date(at * 1000).toLocaleTimeString([], { timeStyle: "short" });
            marks.push(mark(text, "left", widthOf(at - axis.from)));
        }
        times.replaceChildren(...marks);
    };

    const draw = () => {
        section.hidden = steps.length === 0;
        if (steps.length === 0) {
            return;
        }
        const highest = Math.max(...steps.map(coresOf));
        const until = steps[steps.length - 1].from + STEP_SECONDS;
        axis.seconds = Math.max(SHORTEST_AXIS_SECONDS, until - steps[0].from);
        axis.from = until - axis.seconds;
        axis.cores = roundUp(Math.max(0.1, highest));
        setText(peak, `in cores, peak ${highest.toFixed(2)}`);
        showAxes();
        showChoice();
        showBars(steps);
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
            // Steps from before the server's clock was set would squeeze the others.
            const newest = steps[steps.length - 1];
            steps = steps.filter(({ from }) => from > newest.from - LONGEST_AXIS_SECONDS);
        }
        draw();
    });
}
