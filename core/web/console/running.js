// The captures that are running, each with its progress.
{
    /** @param {Capture} capture */
    const stopButton = ({ id }) => {
        const url = routeUrl("stop", { id, format: "json" });
        const onclick = () => perform(() => callApi(url, { method: "POST" }));
        return element("button", { className: "stop", onclick }, "Stop");
    };

    /** @param {Capture} capture */
    const createRow = (capture) => {
        const bar = element("progress", { max: capture.seconds || 1, ariaLabel: "Progress" });
        const sampling = element("span", { className: "muted spacer" });
        const clock = element("span", { className: "number" });
        const link = viewerLink(capture.id, "View so far");
        const actions = element("div", { className: "actions" }, link);
        if (capture.urls.stop) {
            actions.append(stopButton(capture));
        }
        const heading = element("p", {}, element("strong", {}, capture.event), sampling, clock);

        /** @param {Capture} now */
        const update = (now) => {
            bar.value = now.duration_seconds;
            setText(sampling, `${describeSampling(now)} · ${formatCount(now.workers, "worker")}`);
            setText(clock, `${formatSeconds(Math.ceil(now.remaining_seconds))} left`);
        };
        return { node: element("li", {}, heading, bar, actions), update };
    };

    const showRunning = liveList(byId("running"), (capture) => capture.id, createRow);
    // Those without stacks have panels of their own.
    panels.push(({ running, events }) =>
        showRunning(running.filter((each) => events.some(({ event }) => event === each.event)))
    );
}
