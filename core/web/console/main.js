// Asks the server for its state, for as long as the page is visible, and hands it to the panels.

const POLL = { runningMs: 1000, idleMs: 2000, timeoutSeconds: 8, timer: 0, latest: 0 };

/** @returns {Promise<[Status, Capture[]]>} */
function fetchServerState() {
    /** @param {string} route */
    const get = async (route) => (await callApi(routeUrl(route), {}, POLL.timeoutSeconds)).json();
    return Promise.all([get("status"), get("profiles")]);
}

/** @param {boolean} connected */
function showConnection(connected) {
    if (connected && document.body.matches(".offline") && byId("error").matches(".no-answer")) {
        byId("error").hidden = true;
    }
    document.body.classList.toggle("offline", !connected);
    setText(byId("connection"), connected ? "Connected" : "Disconnected");
    byId("offline").hidden = connected;
}

/** @param {Status} status @param {Capture[]} captures */
function showServerState(status, captures) {
    document.title = `Profiler · ${location.host}`;
    setText(byId("server"), `${status.server} on ${location.host}`);
    byId("server").title = `Profiler ${status.version}`;
    panels.forEach((panel) => panel(status, captures));
}

/** @param {number} milliseconds */
function refreshIn(milliseconds) {
    POLL.timer = setTimeout(refreshIfVisible, milliseconds);
}

async function refreshPanels() {
    const round = ++POLL.latest;
    clearTimeout(POLL.timer);
    const [answer] = await Promise.allSettled([fetchServerState()]);
    if (round !== POLL.latest) {
        return;
    }
    const running = answer.status === "fulfilled" && answer.value[0].running.length > 0;
    refreshIn(running ? POLL.runningMs : POLL.idleMs);
    showConnection(answer.status === "fulfilled");
    if (answer.status === "fulfilled") {
        showServerState(...answer.value);
    } else {
        const silence = new ApiError("The server is not answering.", "The console keeps trying.");
        showAlert("offline", answer.reason instanceof NoAnswer ? silence : answer.reason);
    }
}

function refreshIfVisible() {
    if (!document.hidden) {
        refreshPanels();
    }
}

{
    const dark = matchMedia("(prefers-color-scheme: dark)");
    const followTheme = () => {
        document.documentElement.dataset.theme = dark.matches ? "dark" : "light";
    };
    dark.addEventListener("change", followTheme);
    followTheme();

    typedById("help-link", HTMLAnchorElement).href = routeUrl("help");
    for (const id of ["error", "restart"]) {
        byId(`dismiss-${id}`).onclick = () => (byId(id).hidden = true);
    }

    // A double click or a held key is one press: the second would confirm a deletion, or hit
    // whatever has moved under the pointer.
    /** @param {UIEvent} event @param {boolean} isRepeat */
    const dropRepeat = (event, isRepeat) => {
        if (isRepeat && event.target instanceof Element && event.target.closest("button, a")) {
            event.preventDefault();
            event.stopPropagation();
        }
    };
    addEventListener("click", (event) => dropRepeat(event, event.detail > 1), true);
    addEventListener("keydown", (event) => {
        dropRepeat(event, event.repeat && event.key === "Enter");
    });
    document.addEventListener("visibilitychange", refreshIfVisible);
    refreshPanels();
}
