// The workers, and how busy each has been since the last refresh.
{
    // Over less time than this, a share of a core is mostly rounding.
    const SHORTEST_SECONDS = 0.9;

    /** @param {Status["workers"][number]} worker */
    const createRow = (worker) => {
        const bar = element("progress", { max: 1, value: 0, ariaLabel: "Share of one core" });
        const share = element("td", { className: "number" }, "…");
        const total = element("td", { className: "number muted" });
        const pid = element("td", {});
        let last = { cpu: worker.cpu_seconds, time: performance.now() };

        /** @param {Status["workers"][number]} now */
        const update = ({ cpu_seconds: cpu, draining }) => {
            setText(pid, `${worker.pid}${draining ? " draining" : ""}`);
            pid.title = draining ? `Since ${draining.since}` : "";
            const time = performance.now();
            const elapsed = (time - last.time) / 1000;
            setText(total, formatSeconds(cpu));
            if (elapsed >= SHORTEST_SECONDS) {
                const cores = Math.max(0, cpu - last.cpu) / elapsed;
                bar.value = cores;
                setText(share, `${Math.round(100 * cores)}%`);
                last = { cpu, time };
            }
        };
        return { node: element("tr", {}, pid, element("td", {}, bar), share, total), update };
    };

    const showWorkers = liveList(byId("workers"), (worker) => worker.pid, createRow);
    panels.push(({ workers }) => {
        showWorkers(workers);
        setText(byId("worker-count"), String(workers.length));
    });
}
