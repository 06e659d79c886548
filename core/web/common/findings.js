// The findings of /diagnose, as the console and the offline file both list them.

/**
 * @typedef {object} Finding
 * @property {string} rule
 * @property {string} summary
 * @property {string} advice
 * @property {string} evidence
 *
 * @typedef {object} Diagnosis
 * @property {string} server
 * @property {string} started
 * @property {number} duration_seconds
 * @property {number} workers
 * @property {number | null} requests
 * @property {number | null} cpu_ns
 * @property {string} status
 * @property {string} verdict
 * @property {Finding[]} findings
 * @property {string[]} notes
 *
 * @typedef {{route: string, id: string, parameters: Record<string, string>}} Evidence
 */

/**
 * The server may not know the address by which a browser reaches it, so only the route is used.
 * `id` is that of a capture, or empty.
 * @param {Finding} finding
 * @returns {Evidence}
 */
function evidenceOf({ evidence }) {
    const [path, query = ""] = evidence.split(/\?(.*)/);
    const [route = "", id = ""] = path.match(/profiles\/(\d+)$|(?:memory\/)?\w+$/) || [];
    return { route, id, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * "10 s · 4 workers · 4120 requests · 9.20 s of CPU"
 * @param {Diagnosis} diagnosis
 */
function describeDiagnosis({ duration_seconds: seconds, workers, requests, cpu_ns: cpu }) {
    return [
        formatSeconds(seconds),
        formatCount(workers, "worker"),
        ...(requests === null ? [] : [formatCount(requests, "request")]),
        ...(cpu === null ? [] : [`${formatQuantity(cpu, "nanoseconds")} of CPU`]),
    ].join(" · ");
}

/**
 * The verdict and the list. `linksTo` makes the links of one finding.
 * @param {Diagnosis} diagnosis @param {(evidence: Evidence) => Node[]} linksTo
 */
function drawFindings({ status, verdict, findings }, linksTo) {
    const items = findings.map((finding) =>
        element(
            "li",
            {},
            element("strong", {}, finding.summary),
            element("p", { className: "advice" }, finding.advice),
            element("p", { className: "evidence" }, ...linksTo(evidenceOf(finding)))
        )
    );
    return [
        element("p", { className: `outcome ${status}` }, verdict),
        element("ol", { className: "ranked" }, ...items),
    ];
}
