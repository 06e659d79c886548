// The form that starts a capture.
{
    const eventMenu = typedById("event", HTMLSelectElement);
    const engineMenu = typedById("engine", HTMLSelectElement);
    const start = typedById("start", HTMLButtonElement);
    const seconds = typedById("seconds", HTMLInputElement);
    const hz = typedById("hz", HTMLInputElement);
    const interval = typedById("interval", HTMLInputElement);
    const slower = typedById("slower", HTMLInputElement);
    /** @type {EventSupport[]} */
    let events = [];

    /** @typedef {{value: string, text: string, available: boolean}} Choice */

    // What is unavailable can still be chosen: the answer to Start says how to enable it.
    /** @param {HTMLSelectElement} menu @returns {(choices: Choice[]) => void} */
    const liveMenu = (menu) =>
        liveList(
            menu,
            (choice) => choice.value,
            ({ value }) => {
                const node = element("option", { value });
                /** @param {Choice} choice */
                const update = ({ text, available }) =>
                    setText(node, available ? text : `${text} (unavailable)`);
                return { node, update };
            }
        );
    const showEvents = liveMenu(eventMenu);
    const showEngines = liveMenu(engineMenu);

    const startUrl = () =>
        routeUrl("start", {
            event: eventMenu.value,
            engine: engineMenu.value,
            seconds: seconds.value.trim(),
            hz: hz.disabled ? "" : hz.value.trim(),
            interval: interval.disabled ? "" : interval.value.trim(),
            slower: slower.disabled ? "" : slower.value.trim(),
        });

    /** @param {HTMLInputElement} field @param {boolean} applies */
    const offer = (field, applies) => {
        field.disabled = !applies;
        /** @type {HTMLElement} */ (field.parentElement).hidden = !applies;
    };

    const showForm = () => {
        showEvents(
            events.map(({ event, title, available }) => ({ value: event, text: title, available }))
        );
        const chosen = events.find(({ event }) => event === eventMenu.value);
        showEngines(
            (chosen ? chosen.engines : []).map((engine) => ({
                value: engine.default ? "" : engine.engine,
                text: engine.engine,
                available: engine.available,
            }))
        );
        const sampledByTime = chosen?.unit === "nanoseconds";
        offer(hz, sampledByTime);
        offer(interval, !sampledByTime);
        offer(slower, eventMenu.value === "latency");
        start.disabled = !chosen;
        setText(byId("command"), `curl '${startUrl().replace(/'/g, "%27")}'`);
    };

    byId("capture").addEventListener("input", showForm);
    byId("capture").addEventListener("submit", (event) => {
        event.preventDefault();
        perform(async () => {
            const capture = await (await callApi(startUrl(), { method: "POST" })).json();
            if (capture.already_running) {
                throw new ApiError(
                    `Capture ${capture.id} is already running with these settings.`,
                    "Stop it, or wait for it to finish."
                );
            }
        });
    });

    panels.push((status) => {
        events = status.events;
        showForm();
    });
}
