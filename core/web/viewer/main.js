// Shows the current view, redoing only what depends on the parts that have changed.

const shown = {
    view: currentView,
    tree: new CallTree(currentView),
    /** @type {FunctionRow[]} */
    rows: [],
    /** @type {boolean[] | null} */
    matches: null,
};
const flameGraph = new FlameGraph(shown.tree);

function showTotals() {
    const { tree } = shown;
    shown.rows = tree.weighFunctions();
    const legend = profile.difference ? changeLegend() : libraryLegend(shown.rows, tree.root);
    byId("legend").replaceChildren(...legend);
    byId("empty").hidden = sizeOf(tree.root) > 0;
}

/** @param {string} search */
function showMatches(search) {
    const { tree } = shown;
    const matches = (shown.matches = search === "" ? null : matchFunctions(search));
    const share = matches && describeWeight(tree.weighMatches(matches), tree.root);
    setText(byId("matched"), share ? `Matched: ${share}` : "");
}

/**
 * A click on a row searches for its name. That leaves the table, and the focus, as they are.
 * @param {Record<string, string>} view
 */
function tableFilter({ search }) {
    return search.trim().startsWith("=") ? "" : search.trim();
}

/** @param {Record<string, string>} view */
function showTable(view) {
    const matches = tableFilter(view) ? shown.matches : null;
    const rows = matches ? shown.rows.filter(({ index }) => matches[index]) : shown.rows;
    showFunctions(sortFunctions(rows, view.sort), shown.tree.root);
    showSortOrder(view.sort);
}

function showView(first = false) {
    const [view, before] = [currentView, shown.view];
    /** @param {...string} names */
    const changed = (...names) => first || names.some((name) => view[name] !== before[name]);
    const filtered = changed(...GROUPS.map(filterKey), "scripts");

    shown.view = view;
    document.documentElement.dataset.theme = chosenTheme();
    byId("functions").hidden = view.table !== "1";
    showToolbar(view);
    if (filtered || changed("group", "invert", "fold")) {
        shown.tree = new CallTree(view);
    }
    if (filtered) {
        showTotals();
        Object.keys(FILTER_MENUS).forEach((id) => showFilterMenu(id, view));
    }
    if (filtered || changed("group", "search")) {
        showMatches(view.search.trim());
    }
    if (filtered || changed("sort") || tableFilter(view) !== tableFilter(before)) {
        showTable(view);
    }
    flameGraph.show(shown.tree, shown.tree.find(view.zoom), shown.matches);
}

// A page that the browser has saved comes with its parts filled in, so each is replaced.
document.title = profile.title;
setText(byId("title"), profile.title);
setText(byId("summary"), profile.summary);
byId("notes").replaceChildren(...profile.notes.map((note) => element("li", {}, note)));
addToolbar();
addLabelMenus();
addColumns();
followMouse(flameGraph);
followKeyboard(flameGraph);
showView(true);

const resizeObserver = new ResizeObserver(() => flameGraph.layOut());
const listening = new AbortController();
const untilClosed = { signal: listening.signal };

/** Leaves the page's elements to a viewer of another profile. */
function closeViewer() {
    listening.abort();
    resizeObserver.disconnect();
    document.onkeydown = null;
    byId("details").replaceChildren();
    byId("tooltip").hidden = true;
    flameGraph.scroller.scrollTop = 0;
}

resizeObserver.observe(flameGraph.scroller);
for (const type of ["scroll", "focus", "blur"]) {
    flameGraph.scroller.addEventListener(type, () => flameGraph.draw(), untilClosed);
}
DARK_SYSTEM.addEventListener("change", () => showView(), untilClosed);
addEventListener(
    "popstate",
    () => {
        currentView = readFragment();
        showView();
    },
    untilClosed
);
takeAddress(LASTING_URL);
