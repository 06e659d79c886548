// What the user has chosen. It lives in the URL's fragment, so a link or Back restores it.

const LASTING_URL = lastingUrl(profile.permalink);

/**
 * The values of a label that some sample has.
 * @param {string} name
 */
function labelValues(name) {
    return new Set(profile.labels.map((labels) => labels[name]).filter((to) => to !== "[none]"));
}

const hasManyServers = labelValues("server").size > 1;

/** Unless the request chose groups, a profile opens by location. */
function openingGroups() {
    if (profile.groups.length > 0 || labelValues("location").size === 0) {
        return profile.groups.join(",");
    }
    return hasManyServers ? "server,location" : "location";
}

/** @type {Record<string, string>} */
const DEFAULT_VIEW = {
    profile: "", // which one, in a page that has several
    server: "",
    location: "",
    pid: "",
    ...Object.fromEntries(OWN_LABELS.map((name) => [filterKey(name), ""])),
    group: openingGroups(),
    invert: profile.reverse ? "1" : "0",
    scripts: "0",
    fold: "1",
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
    // After a change of address a reload counts as another site's request, which may not record.
    if (LASTING_URL) {
        history[zoomed ? "pushState" : "replaceState"](null, "", viewFragment());
    }
}
