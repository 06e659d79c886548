// The offline file of /diagnose: an overview, and the viewer for whichever profile the fragment
// names. diagnose/html.c puts the data in the page.

/**
 * @typedef {object} Attachments
 * @property {string} hostname
 * @property {string} system
 * @property {string} version
 * @property {{id: string, title: string, text: string, hasGraph: boolean}[]} parts
 * @property {{started: string, text: string, graphs: {id: string, title: string}[]}[]} incidents
 * @property {number} olderIncidents
 */

{
    /** @type {Diagnosis} */
    const diagnosis = JSON.parse(String(byId("diagnosis").textContent));
    /** @type {Attachments} */
    const attachments = JSON.parse(String(byId("attachments").textContent));
    const { hostname, parts, incidents, olderIncidents } = attachments;

    /** @param {string} text @param {Record<string, string>} view */
    const viewLink = (text, view, className = "") =>
        element("a", { href: `#${new URLSearchParams(view)}`, className }, text);

    /** @param {string} id */
    const openTable = (id) => {
        const table = typedById(`table-${id}`, HTMLDetailsElement);
        table.open = true;
        table.scrollIntoView();
    };

    /** @param {Evidence} evidence */
    const linksTo = ({ route, id, parameters }) => {
        const part = parts.find((each) => each.id === (id || route));
        if (!part) {
            return [element("span", { className: "muted" }, `On the server: /${route}`)];
        }
        const { focus, ...view } = parameters;
        delete view.format;
        const shown = { profile: id, ...view, ...(focus ? { search: focus } : {}) };
        const table = element("button", { onclick: () => openTable(part.id) }, "Table");
        return part.hasGraph ? [viewLink("Flame graph", shown, "button"), table] : [table];
    };

    /** @param {Attachments["incidents"][number]} incident */
    const incidentRow = ({ started, text, graphs }) =>
        element(
            "li",
            {},
            element("span", { className: "muted" }, started),
            element("span", {}, text.replace(/ {2,}/g, " · ")),
            ...graphs.map(({ id, title }) => viewLink(title, { profile: id }))
        );

    /** @param {Attachments["parts"][number]} part */
    const tableOf = ({ id, title, text }) =>
        element(
            "details",
            { id: `table-${id}` },
            element("summary", {}, title),
            element("pre", { tabIndex: 0 }, text)
        );

    // A page that the browser has saved comes with its parts filled in, so each is replaced.
    const fillOverview = () => {
        const facts = {
            Name: hostname,
            System: attachments.system,
            Server: diagnosis.server,
            Profiler: attachments.version,
        };
        setText(byId("heading"), `${diagnosis.server} on ${hostname}`);
        setText(byId("measured"), `${diagnosis.started} · ${describeDiagnosis(diagnosis)}`);
        byId("findings").replaceChildren(...drawFindings(diagnosis, linksTo));
        byId("caveats").hidden = diagnosis.notes.length === 0;
        byId("caveats").children[1].replaceChildren(
            ...diagnosis.notes.map((note) => element("li", {}, note))
        );
        byId("incidents").children[1].replaceChildren(...incidents.map(incidentRow));
        setText(
            byId("incidents").children[2],
            olderIncidents > 0 ? `${olderIncidents} older: see /incidents on the server.` : ""
        );
        byId("incidents").hidden = incidents.length === 0;
        byId("tables").children[1].replaceChildren(...parts.map(tableOf));
        byId("host").replaceChildren(
            ...Object.entries(facts).flatMap(([name, value]) => [
                element("dt", {}, name),
                element("dd", {}, value),
            ])
        );
    };

    /** @param {string} chosen */
    const showTabs = (chosen) => {
        const tabs = [{ id: "", title: "Findings" }, ...parts.filter((part) => part.hasGraph)];
        if (!tabs.some(({ id }) => id === chosen)) {
            tabs.push({ id: chosen, title: "Incident" });
        }
        byId("tabs").replaceChildren(
            ...tabs.map(({ id, title }) => {
                const tab = viewLink(title, { profile: id });
                tab.ariaCurrent = id === chosen ? "page" : null;
                return tab;
            })
        );
    };

    /** @type {{id?: string, close?: () => void}} */
    let opened = {};

    /** Within one profile, the viewer follows the fragment by itself. */
    const followFragment = () => {
        const named = new URLSearchParams(location.hash.slice(1)).get("profile");
        const id = document.getElementById(`profile-${named}`) ? String(named) : "";
        if (id === opened.id) {
            return;
        }
        if (opened.close) {
            opened.close();
        }
        byId("overview").hidden = id !== "";
        byId("viewer").hidden = id === "";
        showTabs(id);
        if (id) {
            document.body.dataset.profile = `profile-${id}`;
            opened = { id, close: openViewer() };
            scrollTo(0, 0);
        } else {
            delete document.body.dataset.profile;
            const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
            document.documentElement.dataset.theme = isDark ? "dark" : "light";
            opened = { id };
        }
        document.title = `Diagnosis of ${hostname}, ${diagnosis.started}`;
    };

    fillOverview();
    addEventListener("popstate", followFragment);
    followFragment();
}
