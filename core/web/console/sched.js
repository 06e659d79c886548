// Scheduling latency: the verdict, the histogram of waits, and who waited.
{
    /**
     * @typedef {object} Durations
     * @property {number} count
     * @property {number} total_ns
     * @property {number | null} p50_ns
     * @property {number | null} p99_ns
     * @property {number | null} max_ns
     *
     * @typedef {{from_ns: number, below_ns: number, count: number}} Bucket
     * @typedef {Durations & {histogram: Bucket[]}} Waits
     *
     * @typedef {object} SchedFigures
     * @property {number | null} cpu_ns
     * @property {number | null} runqueue_wait_ns
     * @property {number | null} voluntary_switches
     * @property {number | null} involuntary_switches
     * @property {number | null} migrations
     * @property {Waits | null} preemptions
     *
     * @typedef {object} Sched
     * @property {string} finding
     * @property {string} verdict
     * @property {SchedFigures} total
     * @property {(SchedFigures & MeasuredWorker)[]} workers
     * @property {{limit_cpus: number | null, throttled_ns: number} | null} throttling
     * @property {(Durations & {server: string, location: string})[]} [handlers]
     * @property {string[]} notes
     */

    /** @param {number | null} ns */
    const time = (ns) => formatMeasured(ns, "nanoseconds");
    /** @param {number | null} amount */
    const count = (amount) => formatMeasured(amount, "count");
    /** @param {Durations | null} times */
    const percentiles = (times) =>
        (times ? [times.p50_ns, times.p99_ns, times.max_ns] : [null, null, null]).map(time);

    /** @param {Waits} waits */
    const drawHistogram = (waits) => {
        const tallest = Math.max(...waits.histogram.map((row) => row.count));
        const columns = waits.histogram.map((row) => {
            const bar = element("i", { hidden: row.count === 0 });
            bar.style.height = `${(80 * row.count) / tallest}px`;
            return element(
                "li",
                { title: `${row.count} from ${time(row.from_ns)} to ${time(row.below_ns)}` },
                element("small", {}, row.count ? count(row.count) : ""),
                bar,
                element("small", { className: "edge" }, time(row.from_ns).replace(/\.0+ /, " "))
            );
        });
        const [p50, p99, max] = percentiles(waits);
        const caption = `Wait after a preemption: p50 ${p50}, p99 ${p99}, max ${max}`;
        return element(
            "figure",
            {},
            element("figcaption", { className: "muted" }, caption),
            element("ul", { className: "histogram" }, ...columns)
        );
    };

    /** @param {string} name @param {SchedFigures} figures */
    const workerRow = (name, figures) => [
        name,
        time(figures.cpu_ns),
        time(figures.runqueue_wait_ns),
        count(figures.voluntary_switches),
        count(figures.migrations),
        count(figures.involuntary_switches),
        ...percentiles(figures.preemptions),
    ];

    /** @param {Sched} answer */
    const draw = ({ finding, verdict, total, workers, throttling, handlers }) => {
        /** @type {Node[]} */
        const parts = [element("p", { className: `verdict ${finding}` }, verdict)];
        if (throttling && throttling.limit_cpus !== null) {
            const held = time(throttling.throttled_ns);
            const text = `The cgroup may use ${throttling.limit_cpus} CPUs. Throttled: ${held}`;
            parts.push(element("p", { className: "note" }, text));
        }
        if (total.preemptions && total.preemptions.count > 0) {
            parts.push(drawHistogram(total.preemptions));
        }
        const headings = ["Worker", "On CPU", "Waiting", "Voluntary", "Migrated", "Preempted"];
        const rows = workers.map((worker) => workerRow(describeWorker(worker), worker));
        rows.unshift(workerRow("All", total));
        parts.push(figureTable("by-worker", [...headings, "p50", "p99", "Max"], rows));
        if (handlers && handlers.length > 0) {
            const locations = handlers.map((each) => [
                `${each.location} · ${each.server}`,
                count(each.count),
                time(each.total_ns),
                ...percentiles(each),
            ]);
            const columns = ["Location", "Handlers run", "Held the loop", "p50", "p99", "Max"];
            parts.push(figureTable("by-location", columns, locations));
        }
        return parts;
    };

    measuringPanel("sched", draw);
}
