// Diagnose: the findings, with links to their evidence and the whole answer as a file.
{
    let fileUrl = "";

    /**
     * The console asks for the file, and reads the findings out of it, so that what is downloaded
     * is the recording that is shown.
     * @param {Response} response
     * @returns {Promise<Diagnosis>}
     */
    const read = async (response) => {
        const page = await response.text();
        const start = page.indexOf(">", page.indexOf("id=\"diagnosis\" type=")) + 1;
        URL.revokeObjectURL(fileUrl);
        // Not as text/html, which a tab would run with the server's origin.
        fileUrl = URL.createObjectURL(new Blob([page], { type: "application/octet-stream" }));
        return JSON.parse(page.slice(start, page.indexOf("<", start)));
    };

    /** @param {Evidence} evidence */
    const linksTo = ({ route, id, parameters }) => {
        const href = routeUrl(route, parameters);
        const text = id ? "Table" : `Open /${route}`;
        const asGiven = element("a", { className: "button", href, target: "_blank" }, text);
        const graph = viewerLink(Number(id), "Flame graph", { ...parameters, format: "html" });
        return id ? [graph, asGiven] : [asGiven];
    };

    /** @param {Diagnosis} diagnosis */
    const draw = (diagnosis) => {
        const download = `diagnosis-${diagnosis.started.replace(/[-:]/g, "")}.html`;
        const title = "One file with the findings, incidents and flame graphs. It works offline.";
        const file = { id: "diagnose-file", className: "button", href: fileUrl, download, title };
        return [
            ...drawFindings(diagnosis, linksTo),
            element(
                "p",
                { className: "note recorded" },
                element("span", { className: "spacer" }, describeDiagnosis(diagnosis)),
                element("a", file, "Download for a ticket")
            ),
        ];
    };

    measuringPanel("diagnose", draw, "diagnose", read);
}
