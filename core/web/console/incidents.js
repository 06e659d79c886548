// The incidents, each with its profiles.

/**
 * @typedef {object} Incident
 * @property {number} id
 * @property {string} kind
 * @property {number} from
 * @property {number} until
 * @property {number} duration_seconds
 * @property {boolean} ongoing
 * @property {number} count
 * @property {number | null} pid
 * @property {string | null} location
 * @property {string} summary
 * @property {string | null} profile
 * @property {string | null} base_profile
 * @property {string | null} other_profile
 */

/**
 * What else shows the incidents.
 * @type {((incidents: Incident[]) => void)[]}
 */
const incidentViews = [];

/**
 * The server may not know the address by which the browser reaches it, so only the id is used.
 * @param {string} url
 */
function idInProfileUrl(url) {
    return Number(url.split("/").pop());
}

/**
 * "3 s · pid 101 · /report · 4 times"
 * @param {Incident} incident
 */
function describeIncident({ duration_seconds: seconds, ongoing, pid, location, count, until }) {
    return [
        seconds > 0 && formatQuantity(seconds * 1e9, "nanoseconds") + (ongoing ? " so far" : ""),
        pid && `pid ${pid}`,
        location,
        count > 1 && `${count} times, until ${formatClock(until)}`,
    ]
        .filter(Boolean)
        .join(" · ");
}

{
    /** @param {Incident} incident */
    const linksOf = ({ profile: own, base_profile: base, other_profile: other }) => {
        const links = own ? [viewerLink(idInProfileUrl(own), "Open")] : [];
        if (own && base) {
            const view = { base: idInProfileUrl(base) };
            links.push(viewerLink(idInProfileUrl(own), "Compare with before", view));
        }
        return other ? [...links, viewerLink(idInProfileUrl(other), "Other profile")] : links;
    };

    /** @param {Incident} incident */
    const createRow = (incident) => {
        const time = element("span", { className: "muted" });
        const facts = element("small", {});
        const summary = element("span", {});
        const kind = element("strong", { className: `kind ${incident.kind}` }, incident.kind);
        const node = element(
            "li",
            {},
            element("p", {}, kind, time),
            element("p", {}, summary, facts),
            element("div", { className: "actions" }, ...linksOf(incident))
        );
        /** @param {Incident} now */
        const update = (now) => {
            setText(time, formatClock(now.from));
            setText(summary, now.summary);
            setText(facts, describeIncident(now));
        };
        return { node, update };
    };

    const showIncidents = liveList(
        byId("incidents"),
        (each) => [each.id, each.profile, each.base_profile, each.other_profile].join(),
        createRow
    );

    /** @param {{incidents: Incident[]}} answer */
    const show = ({ incidents }) => {
        // That the server once started is no news.
        byId("incidents-panel").hidden = incidents.length <= 1 && incidents.every(isStart);
        showIncidents([...incidents].reverse());
        incidentViews.forEach((view) => view(incidents));
    };
    /** @param {Incident} incident */
    const isStart = ({ kind }) => kind === "start";

    panels.push(slowPoll(routeUrl("incidents", { format: "json" }), show));
}
