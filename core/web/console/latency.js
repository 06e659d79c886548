// Latency: each location's percentiles and causes, and the slowest requests or those in flight.
{
    /**
     * @typedef {{name: string, total_ns: number}} Cause
     * @typedef {{server: string, location: string}} Place
     *
     * @typedef {object} LocationLatency
     * @property {number} requests
     * @property {number | null} p50_ns
     * @property {number | null} p99_ns
     * @property {number | null} max_ns
     * @property {Cause[]} tail_causes
     *
     * @typedef {object} SlowRequest
     * @property {number} duration_ns
     * @property {number | null} status
     * @property {number} pid
     * @property {Record<string, string>} [labels]
     * @property {Cause[]} causes
     *
     * @typedef {object} Latency
     * @property {number} id
     * @property {number} duration_seconds
     * @property {(Place & LocationLatency)[]} locations
     * @property {(Place & SlowRequest)[]} slowest
     * @property {string[]} notes
     */

    const MOST_CAUSES = 3;
    const LEAST_SHARE = 0.05;

    /** @param {number | null} ns */
    const time = (ns) => formatMeasured(ns, "nanoseconds");

    /** @param {Cause[]} causes Largest first. */
    const describeCauses = (causes) => {
        const whole = causes.reduce((sum, cause) => sum + cause.total_ns, 0);
        return causes
            .filter(({ total_ns: ns }, at) => at === 0 || ns >= LEAST_SHARE * whole)
            .slice(0, MOST_CAUSES)
            .map(({ name, total_ns: ns }) => `${formatShare(ns, whole)} ${name}`)
            .join("; ");
    };

    /** @param {Latency} answer */
    const draw = ({ id, duration_seconds: seconds, locations, slowest }) => {
        const served = locations.filter(({ max_ns: longest }) => longest !== null);
        const servers = new Set(served.map(({ server }) => server));
        /** @param {Place} place */
        const nameOf = ({ server, location }) =>
            servers.size > 1 ? `${location} · ${server}` : location;
        if (served.length === 0) {
            return [element("p", { className: "note" }, "No requests.")];
        }
        const byLocation = served.map((row) => [
            nameOf(row),
            formatMeasured(row.requests, "count"),
            ...[row.p50_ns, row.p99_ns, row.max_ns].map(time),
            describeCauses(row.tail_causes),
        ]);
        const byRequest = slowest.map((row) => [
            [nameOf(row), ...Object.entries(row.labels || {}).map((to) => to.join("="))].join(" "),
            time(row.duration_ns),
            String(row.status || "in flight"),
            String(row.pid),
            describeCauses(row.causes),
        ]);
        const [spent, each] =
            seconds > 0 ? ["The slowest 1% spent", "Spent"] : ["Waiting for", "Waiting for"];
        const figures = ["Requests", "p50", "p99", "Max"];
        const facts = ["Slowest requests", "Time", "Status", "Worker"];
        return [
            viewerLink(id, "Flame graph"),
            figureTable("by-location", ["Location", ...figures, spent], byLocation, true),
            ...(slowest.length ? [figureTable("slowest", [...facts, each], byRequest, true)] : []),
        ];
    };

    measuringPanel("latency", draw, "profile");
}
