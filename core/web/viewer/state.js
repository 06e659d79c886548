// What the user has chosen. It lives in the URL's fragment, so a link or Back restores it.

/** @type {Record<string, string>} */
const DEFAULT_VIEW = {
    server: "",
    location: "",
    pid: "",
    group: profile.groups.join(","),
    invert: profile.reverse ? "1" : "0",
    scripts: "0",
    zoom: "",
    search: "",
    sort: "-self",
    table: "1",
    theme: "",
};

let currentView = readFragment();

/** @returns {Record<string, string>} */
function readFragment() {
    const given = [...new URLSearchParams(location.hash.slice(1))];
    const known = given.filter(([name]) => name in DEFAULT_VIEW);
    return { ...DEFAULT_VIEW, ...Object.fromEntries(known) };
}

function viewFragment() {
    const changed = Object.entries(currentView).filter(([name, to]) => to !== DEFAULT_VIEW[name]);
    return `#${new URLSearchParams(changed)}`;
}

/** @param {Record<string, string>} changes */
function changeView(changes) {
    const zoomed = "zoom" in changes && changes.zoom !== currentView.zoom;
    currentView = { ...currentView, ...changes };
    showView();
    history[zoomed ? "pushState" : "replaceState"](null, "", viewFragment());
}

/** Some routes would take a new capture, or show another: the link names this one. */
function linkToView() {
    const url = new URL(location.href);
    const route = /\/(profile|top|stop|profiles\/latest)\/*$/i;
    if (url.protocol !== "file:" && profile.id !== 0 && route.test(url.pathname)) {
        url.pathname = url.pathname.replace(route, `/profiles/${profile.id}`);
        for (const name of [...url.searchParams.keys()]) {
            if (/^(id|event|engine|seconds|duration|hz|interval)$/i.test(name)) {
                url.searchParams.delete(name);
            }
        }
    }
    url.hash = viewFragment();
    return url.href;
}
