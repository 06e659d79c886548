// The toolbar, the mouse and the keyboard.

/** @param {string} name */
function toggleView(name) {
    return { [name]: currentView[name] === "1" ? "0" : "1" };
}

/**
 * By the id of their button, with their key.
 * @type {Record<string, [string, () => void]>}
 */
const COMMANDS = {
    invert: ["i", () => changeView({ ...toggleView("invert"), zoom: "" })],
    scripts: ["s", () => hasBothKinds && changeView({ ...toggleView("scripts"), zoom: "" })],
    fold: ["f", () => canFold(currentView) && changeView({ ...toggleView("fold"), zoom: "" })],
    table: ["t", () => changeView(toggleView("table"))],
    reset: ["Escape", () => changeView({ zoom: "", search: "" })],
    theme: ["d", () => changeView({ theme: chosenTheme() === "dark" ? "light" : "dark" })],
    link: ["l", showLink],
    help: ["?", () => typedById("help-dialog", HTMLDialogElement).showModal()],
};

const DARK_SYSTEM = matchMedia("(prefers-color-scheme: dark)");

function chosenTheme() {
    return currentView.theme || (DARK_SYSTEM.matches ? "dark" : "light");
}

/** A sandboxed page may not have the clipboard, so the link is shown selected. */
function showLink() {
    const field = typedById("link-text", HTMLInputElement);
    field.value = LASTING_URL + viewFragment();
    field.hidden = !LASTING_URL;
    byId("no-link").hidden = !field.hidden;
    typedById("link-dialog", HTMLDialogElement).showModal();
    field.select();
}

function addToolbar() {
    const grouping = typedById("group", HTMLSelectElement);
    grouping.replaceChildren();
    for (const group of new Set(["", DEFAULT_VIEW.group, ...GROUPS])) {
        grouping.append(new Option(group ? `By ${group}` : "No groups", group));
    }
    grouping.onchange = () => changeView({ group: grouping.value, zoom: "" });

    const search = typedById("search", HTMLInputElement);
    search.oninput = () => changeView({ search: search.value });
    for (const [id, [, run]] of Object.entries(COMMANDS)) {
        byId(id).onclick = run;
    }
    for (const dialog of document.querySelectorAll("dialog")) {
        dialog.close();
        dialog.onclick = (event) => event.target === dialog && dialog.close();
    }
}

/** @param {Record<string, string>} view */
function showToolbar(view) {
    typedById("search", HTMLInputElement).value = view.search;
    typedById("group", HTMLSelectElement).value = view.group;
    byId("invert").setAttribute("aria-pressed", String(view.invert === "1"));
    byId("scripts").hidden = !hasBothKinds;
    byId("scripts").setAttribute("aria-pressed", String(view.scripts === "1"));
    byId("fold").hidden = trunks.size === 0;
    typedById("fold", HTMLButtonElement).disabled = !canFold(view);
    byId("fold").setAttribute("aria-pressed", String(view.fold === "1" && canFold(view)));
    byId("table").setAttribute("aria-expanded", String(view.table === "1"));
}

/**
 * Zooms to a frame, or unfolds it if it stands for the trunk.
 * @param {Frame} frame
 */
function openFrame(frame) {
    const { index, parent } = frame;
    changeView(
        parent && isTrunk(index) ? { fold: "0", zoom: zoomKey(parent) } : { zoom: zoomKey(frame) }
    );
}

/** @param {FlameGraph} graph */
function followMouse(graph) {
    const tooltip = byId("tooltip");
    tooltip.hidden = true;
    graph.canvas.onmouseleave = () => (tooltip.hidden = true);
    graph.canvas.onmousemove = (event) => {
        const frame = graph.frameAt(event);
        tooltip.hidden = !frame;
        graph.canvas.style.cursor = frame ? "pointer" : "";
        if (frame) {
            const [name, weight, library] = graph.describe(frame);
            tooltip.replaceChildren(
                element("strong", {}, name),
                element("span", {}, weight),
                element("span", { className: "muted" }, library)
            );
            const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8);
            const top = Math.min(event.clientY + 18, innerHeight - tooltip.offsetHeight - 8);
            Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
        }
    };
    graph.canvas.onclick = (event) => {
        const frame = graph.frameAt(event);
        tooltip.hidden = true;
        if (frame) {
            openFrame(frame);
        }
    };
}

/**
 * Returns whether the key means something here.
 * @param {FlameGraph} graph @param {KeyboardEvent} event
 */
function handleKey(graph, { key, target }) {
    const choosing = target instanceof HTMLSelectElement && key.startsWith("Arrow");
    const command = Object.values(COMMANDS).find(([shortcut]) => shortcut === key);
    if (target === byId("search") && (key === "Enter" || key === "Escape")) {
        changeView(key === "Escape" ? { search: "" } : {});
        graph.scroller.focus();
    } else if (choosing || target === byId("search")) {
        return false;
    } else if (command) {
        command[1]();
    } else if (key === "/") {
        byId("search").focus();
        typedById("search", HTMLInputElement).select();
    } else if (key.startsWith("Arrow")) {
        graph.scroller.focus();
        graph.moveCursor(graph.neighbour(key) || graph.cursor);
    } else if (key === "Enter" && target === graph.scroller) {
        openFrame(graph.cursor);
    } else if (key === "Backspace") {
        changeView({ zoom: zoomKey(graph.zoom.parent || graph.zoom) });
    } else {
        return false;
    }
    return true;
}

/** @param {FlameGraph} graph */
function followKeyboard(graph) {
    document.onkeydown = (event) => {
        const modified = event.ctrlKey || event.metaKey || event.altKey;
        if (!modified && !document.querySelector("dialog[open]") && handleKey(graph, event)) {
            event.preventDefault();
        }
    };
}
