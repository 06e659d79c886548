// What this host can profile, and for the rest, why not and the fix.
{
    /** @param {Engine} engine */
    const explain = ({ engine, reason, hint }) =>
        element(
            "details",
            {},
            element("summary", {}, `Why not ${engine}?`),
            element("p", {}, reason || ""),
            element("pre", { hidden: !hint }, hint || "")
        );

    /** @param {EventSupport} support */
    const createRow = ({ title, available, engines }) => {
        const working = engines.filter((engine) => engine.available).map(({ engine }) => engine);
        const node = element(
            "li",
            { className: available ? "" : "unavailable" },
            element(
                "p",
                {},
                element("span", { className: "dot" }),
                element("strong", { className: "spacer" }, title),
                element("span", { className: "muted" }, working.join(", ") || "unavailable")
            ),
            ...engines.filter((engine) => !engine.available).map(explain)
        );
        return { node };
    };

    const showSupport = liveList(byId("events"), (support) => JSON.stringify(support), createRow);
    panels.push(({ events, memory }) => {
        const used = formatQuantity(memory.used_bytes, "bytes");
        const limit = formatQuantity(memory.limit_bytes, "bytes");
        showSupport(events);
        setText(byId("memory"), `Profiler memory: ${used} of ${limit} in use`);
    });
}
