// Perf counters: a column for each that the host has, and the reason for each that it has not.
{
    /**
     * @typedef {object} CounterDetails
     * @property {boolean} available
     * @property {string} [reason]
     * @property {string} [source]
     * @property {boolean} [user_space_only]
     * @property {number} [counted_share]
     *
     * @typedef {object} Counts
     * @property {Record<string, number | null>} counters
     * @property {Record<string, CounterDetails>} details
     *
     * @typedef {object} Counters
     * @property {string} scope
     * @property {Counts} total
     * @property {(Counts & MeasuredWorker)[]} workers
     * @property {string[]} notes
     */

    /** @param {string} name @param {number | null} value */
    const formatCounter = (name, value) =>
        name === "ipc" && value !== null
            ? value.toFixed(2)
            : formatMeasured(value, name === "task-clock" ? "nanoseconds" : "count");

    /** @param {CounterDetails} details */
    const remarksOn = ({ available, reason, source, user_space_only, counted_share = 1 }) =>
        available
            ? [
                  source === "perf" ? "" : `from ${source}.`,
                  user_space_only ? "user space only." : "",
                  counted_share < 1 ? "took turns on a hardware counter, and scaled up." : "",
              ].filter(Boolean)
            : [`unavailable, since ${reason}`];

    /** @param {Counts} counts */
    const drawRemarks = ({ details }) => {
        /** @type {Map<string, string[]>} */
        const namesByRemark = new Map();
        for (const [name, each] of Object.entries(details)) {
            for (const remark of remarksOn(each)) {
                namesByRemark.set(remark, [...(namesByRemark.get(remark) || []), name]);
            }
        }
        return [...namesByRemark].map(([remark, names]) =>
            element("p", { className: "note" }, `${names.join(", ")}: ${remark}`)
        );
    };

    /** @param {Counters} answer */
    const draw = ({ scope, total, workers }) => {
        const names = Object.keys(total.counters).filter((name) =>
            [total, ...workers].some(({ counters }) => counters[name] !== null)
        );
        /** @param {string} title @param {Counts} counts */
        const row = (title, { counters }) => [
            title,
            ...names.map((name) => formatCounter(name, counters[name])),
        ];
        const rows = workers.map((worker) => row(describeWorker(worker), worker));
        rows.unshift(row(scope === "cgroup" ? "The cgroup" : "All", total));
        return [figureTable("by-worker", ["Worker", ...names], rows), ...drawRemarks(total)];
    };

    measuringPanel("counters", draw);
}
