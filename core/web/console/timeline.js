// The continuous recording: drag over a spike to open its flame graph, or to compare it.
{
    const SHORTEST_AXIS_SECONDS = 300;
    const LONGEST_AXIS_SECONDS = 366 * 86400;
    const MOST_BARS = 240;
    const MOST_TIME_MARKS = 7;

    /** @type {Step[]} */
    let steps = [];
    /** @type {Bar[]} */
    let bars = [];
    /** @type {Incident[]} */
    let incidents = [];
    /** @type {Span | null} */
    let zoom = null;
    /** The `from` of the bars at which the selection began and now ends. */
    let anchor = NaN;
    let head = NaN;

    const chart = byId("timeline");
    const open = typedById("timeline-open", HTMLAnchorElement);
    const compare = typedById("timeline-compare", HTMLAnchorElement);

    /** @param {Bar} bar */
    const isChosen = ({ from }) => from >= Math.min(anchor, head) && from <= Math.max(anchor, head);

    /** @param {Span} a @param {Span} b */
    const overlap = (a, b) => Math.min(a.until, b.until) - Math.max(a.from, b.from);

    /** What the chart covers. Bars stand at their times, so a pause in the recording is a gap. */
    const axis = { from: 0, until: 1, cores: 1 };
    /** The time that the selection is compared with. */
    let before = { from: NaN, until: NaN };

    /** @param {number} seconds */
    const widthOf = (seconds) => `${(100 * seconds) / (axis.until - axis.from)}%`;

    /** @param {Span | null} span */
    const zoomTo = (span) => {
        zoom = span;
        anchor = head = NaN;
        draw();
        chart.focus();
    };

    const showChoice = () => {
        const chosen = bars.filter(isChosen);
        open.hidden = compare.hidden = chosen.length === 0;
        byId("timeline-zoom").hidden = chosen.length === 0 || bars.length <= MOST_BARS / 8;
        if (chosen.length === 0) {
            before = { from: NaN, until: NaN };
            setText(byId("timeline-choice"), "Drag over a spike");
            return;
        }
        const span = { from: chosen[0].from, until: Math.max(...chosen.map((bar) => bar.until)) };
        const used = chosen.reduce((sum, bar) => sum + bar.cpu_seconds, 0);
        const cores = coresOf({ ...span, cpu_seconds: used }).toFixed(2);
        const times = `${formatClock(span.from)} to ${formatClock(span.until)}`;
        before = { from: 2 * span.from - span.until, until: span.from };
        setText(byId("timeline-choice"), `${times} · ${cores} cores on average`);
        compare.hidden = !steps.some((step) => overlap(step, before) > 1);
        open.href = routeUrl("recent", { ...span, format: "html" });
        compare.href = routeUrl("recent", { ...span, base: "before", format: "html" });
        byId("timeline-zoom").onclick = () => zoomTo(span);
    };

    const showBars = liveList(
        chart,
        /** @param {Bar} bar */ (bar) => bar.from,
        () => {
            const fill = element("i", {});
            const node = element("div", {}, fill);
            /** @param {Bar} bar */
            const update = (bar) => {
                const until = bar === bars[bars.length - 1] ? axis.until : bar.until;
                node.title = `${formatClock(bar.from)}: ${bar.peak.toFixed(2)} cores`;
                node.classList.toggle("chosen", isChosen(bar));
                node.classList.toggle("before", overlap(bar, before) > 1);
                node.style.left = widthOf(bar.from - axis.from);
                node.style.width = widthOf(until - bar.from);
                fill.style.height = `${(100 * bar.peak) / axis.cores}%`;
            };
            return { node, update };
        }
    );

    /** @param {Incident} incident */
    const chooseIncident = ({ from, until }) => {
        const during = bars.filter((bar) => overlap(bar, { from, until }) >= 0);
        anchor = during.length > 0 ? during[0].from : NaN;
        head = during.length > 0 ? during[during.length - 1].from : NaN;
        draw();
    };

    // A mark chooses its incident's time, and opens its profile if it has one.
    const showIncidents = liveList(
        byId("timeline-incidents"),
        /** @param {Incident} each */ (each) => `${each.id} ${each.profile}`,
        ({ kind, profile: url }) => {
            const node = url ? viewerLink(idInProfileUrl(url), "") : element("button", {});
            node.className = `kind ${kind}`;
            /** @param {Incident} now */
            const update = (now) => {
                const lines = [`${kind} at ${formatClock(now.from)}`, describeIncident(now)];
                node.ariaLabel = node.title = [...lines, now.summary].filter(Boolean).join("\n");
                node.style.left = widthOf(Math.max(0, now.from - axis.from));
                node.onclick = () => chooseIncident(now);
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
        const marks = timeMarks(axis, MOST_TIME_MARKS);
        byId("timeline-levels").replaceChildren(...[0, 0.5, 1].map(level));
        byId("timeline-times").replaceChildren(
            ...marks.map(({ at, text }) => mark(text, "left", widthOf(at - axis.from)))
        );
    };

    const draw = () => {
        const within = steps.filter((step) => zoom && overlap(step, zoom) > 0.5);
        const visible = within.length > 0 ? within : steps;
        byId("recent").hidden = steps.length === 0;
        byId("timeline-all").hidden = within.length === 0;
        if (steps.length === 0) {
            return;
        }
        // The step that is running gets its full width.
        const last = visible[visible.length - 1];
        const shortest = within.length > 0 ? 0 : SHORTEST_AXIS_SECONDS;
        axis.until = Math.max(last.until, last.from + STEP_SECONDS);
        axis.from = Math.min(visible[0].from, axis.until - shortest);
        bars = joinSteps(visible, roundUpSeconds((axis.until - axis.from) / MOST_BARS));
        const highest = Math.max(...bars.map(({ peak }) => peak));
        axis.cores = roundUp(Math.max(0.1, highest));
        setText(byId("timeline-peak"), `in cores, peak ${highest.toFixed(2)}`);
        showAxes();
        showChoice();
        showBars(bars);
        showIncidents(incidents.filter((each) => overlap(each, axis) >= 0));
    };

    /** @param {number} index @param {boolean} extend */
    const choose = (index, extend) => {
        head = bars[Math.max(0, Math.min(bars.length - 1, index))].from;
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
            const at = bars.findIndex(({ from }) => from === head);
            choose(at < 0 ? Infinity : at + (event.key === "ArrowLeft" ? -1 : 1), event.shiftKey);
            event.preventDefault();
        }
    };
    byId("timeline-all").onclick = () => zoomTo(null);

    /** @param {Step[]} all */
    const showSteps = (all) => {
        // Steps from before the server's clock was set would squeeze the others.
        steps = all.filter(({ from }) => from > all[all.length - 1].from - LONGEST_AXIS_SECONDS);
        draw();
    };
    const pollSteps = slowPoll(routeUrl("recent/steps"), showSteps);

    panels.push(({ continuous }) => (continuous.includes("cpu") ? pollSteps() : showSteps([])));
    incidentViews.push((all) => {
        incidents = all;
        draw();
    });
}
