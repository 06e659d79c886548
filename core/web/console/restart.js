// Says when the server has restarted, and which captures that cost.
{
    let started = NaN;
    /** @type {Capture[]} */
    let latest = [];
    /**
     * As they were last seen before the restart.
     * @type {Capture[] | null}
     */
    let earlier = null;

    panels.push((status, captures) => {
        // During an upgrade the old server and the new answer in turn.
        if (status.started > started) {
            earlier = latest;
            byId("restart").hidden = false;
        }
        if (status.started < started) {
            return;
        }
        started = status.started;
        latest = captures.filter(({ origin }) => origin !== "pprof" && origin !== "stats");
        if (earlier) {
            // One that is listed again has survived, whatever becomes of it later.
            earlier = earlier.filter(({ id }) => !captures.some((each) => each.id === id));
            const directive = /^nginx|^openresty/.test(status.server)
                ? "profiler_directory"
                : "ProfilerDirectory";
            const [message, hint] = byId("restart").children[0].children;
            const loss = `That cost ${formatCount(earlier.length, "capture")}.`;
            const advice = status.directory ? "" : ` ${directive} keeps those that finish.`;
            setText(message, `The server restarted at ${formatClock(started)}.`);
            setText(hint, earlier.length ? loss + advice : "");
        }
    });
}
