// The function table and the legend. Both cover the samples that the filters keep.

/** @typedef {ReturnType<CallTree["weighFunctions"]>[number]} FunctionRow */

const TABLE_PAGE = 100;
const LEGEND_LIBRARIES = 12;
const NO_CHANGE = "unchanged, or within chance (?)";

/** @param {number} colour */
function colourDot(colour) {
    const dot = element("span", { className: "dot" });
    dot.style.background = blendColours(colour);
    return dot;
}

/**
 * Searches for `search`, or stops doing so.
 * @param {string} search @param {...(Node | string)} content
 */
function searchButton(search, ...content) {
    const onclick = () => changeView({ search: currentView.search === search ? "" : search });
    return element("button", { onclick }, ...content);
}

/** @param {Weight} weight @param {Weight} whole */
function weightCell(weight, whole) {
    const title = describeWeight(weight, whole);
    if (!profile.difference) {
        const share = formatShare(weight.total, whole.total);
        return element("td", { className: "number", title }, share);
    }
    const { change, within, isChance } = changeOf(weight);
    const trend = weight.total > weight.base ? "grew" : weight.total < weight.base ? "shrank" : "";
    const className = `number ${isChance ? "muted" : trend}`;
    const margin = element("small", { className: "muted" }, within);
    return element("td", { className, title }, `${change}${isChance ? "?" : ""}`, margin);
}

/** @param {FunctionRow} row @param {Weight} whole */
function functionRow({ index, self, total }, whole) {
    const { name, library, colour } = functions[index];
    // In a difference, colour means change.
    const button = searchButton(`=${name}`, profile.difference ? "" : colourDot(colour), name);
    const cell = element("td", { title: `${name}\n${library}` }, button);
    return element("tr", {}, cell, weightCell(self, whole), weightCell(total, whole));
}

/**
 * `sort` is a column, after a minus if it descends. A difference sorts by the size of the change.
 * @param {FunctionRow[]} rows @param {string} sort
 */
function sortFunctions(rows, sort) {
    const sign = sort.startsWith("-") ? -1 : 1;
    /** @param {FunctionRow} row */
    const keyOf = (row) => {
        const weight = sort.endsWith("total") ? row.total : row.self;
        return sort.endsWith("function") ? functions[row.index].name : rankOf(weight);
    };
    const keyed = rows.map((row) => ({ row, key: keyOf(row) }));
    keyed.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key ? -sign : sign));
    return keyed.map(({ row }) => row);
}

/** @param {FunctionRow[]} rows @param {Weight} whole @param {number} limit */
function showFunctions(rows, whole, limit = TABLE_PAGE) {
    const more = byId("more");
    byId("rows").replaceChildren(...rows.slice(0, limit).map((row) => functionRow(row, whole)));
    more.hidden = rows.length <= limit;
    more.onclick = () => showFunctions(rows, whole, limit + 5 * TABLE_PAGE);
    setText(more, `Show more (${rows.length - limit} left)`);
}

function addColumns() {
    byId("columns").replaceChildren();
    for (const title of ["Function", "Self", "Total"]) {
        const column = title.toLowerCase();
        const [first, second] = title === "Function" ? ["", "-"] : ["-", ""];
        const onclick = () =>
            changeView({ sort: (currentView.sort === first + column ? second : first) + column });
        const button = element("button", { onclick }, title);
        const className = first ? "number" : "";
        byId("columns").append(element("th", { id: `by-${column}`, className }, button));
    }
}

/** @param {string} sort */
function showSortOrder(sort) {
    for (const heading of byId("columns").children) {
        const order = sort.startsWith("-") ? "descending" : "ascending";
        heading.ariaSort = heading.id === `by-${sort.replace("-", "")}` ? order : null;
    }
}

/** @param {FunctionRow[]} rows @param {Weight} whole */
function libraryLegend(rows, whole) {
    /** @type {Map<string, number>} */
    const selves = new Map();
    for (const { index, self } of rows) {
        const { library } = functions[index];
        selves.set(library, (selves.get(library) || 0) + self.total);
    }
    const present = profile.libraries.filter(({ name }) => selves.has(name));
    return present.slice(0, LEGEND_LIBRARIES).map(({ name, colour }) => {
        const share = formatShare(Number(selves.get(name)), whole.total);
        const own = element("span", { className: "muted", title: "In its own code" }, share);
        return searchButton(`library:${name}`, colourDot(colour), name, own);
    });
}

function changeLegend() {
    return [
        ...Object.entries(CHANGE_COLOURS).map(([name, colour]) =>
            element("span", {}, colourDot(colour), name === "unchanged" ? NO_CHANGE : name)
        ),
        element("span", { className: "muted" }, "A frame is as wide as both captures together."),
    ];
}
