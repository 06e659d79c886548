// Zoom and search for the SVG flame graph. Its measures are those of render/svg.c.

/**
 * @typedef {object} SvgFrame
 * @property {Element} group
 * @property {string} name
 * @property {string} details
 * @property {number} depth
 * @property {number} start
 * @property {number} total
 * @property {number} base
 * @property {number} end
 */

const SVG_GRAPH = { left: 16, width: 1168, padding: 4, characterWidth: 6.7 };
const SVG_HINT = "Click a frame to zoom, / to search, Esc to reset.";

/** @param {Element} group @returns {SvgFrame} */
function readSvgFrame(group) {
    const [name, details] = String(group.children[0].textContent).split("\n");
    const [depth, start, total, base] = String(group.getAttribute("data-frame"))
        .split(" ")
        .map(Number);
    return { group, name, details, depth, start, total, base, end: start + total + base };
}

/** @param {string} text @param {number} width */
function fitSvgText(text, width) {
    const room = Math.floor(width / SVG_GRAPH.characterWidth);
    const characters = Array.from(text);
    if (room < 3) {
        return "";
    }
    return characters.length <= room ? text : `${characters.slice(0, room - 1).join("")}…`;
}

/** @param {SvgFrame[]} frames @param {SvgFrame} target */
function zoomSvg(frames, target) {
    const scale = SVG_GRAPH.width / (target.end - target.start);
    for (const frame of frames) {
        const start = Math.max(frame.start, target.start);
        const width = (Math.min(frame.end, target.end) - start) * scale;
        frame.group.classList.toggle("hidden", width <= 0);
        frame.group.classList.toggle("caller", frame.depth < target.depth);
        if (width > 0) {
            const [, box, label] = frame.group.children;
            const x = SVG_GRAPH.left + (start - target.start) * scale;
            box.setAttribute("x", String(x));
            box.setAttribute("width", String(width > 2 ? width - 0.5 : width));
            label.setAttribute("x", String(x + SVG_GRAPH.padding));
            label.textContent = fitSvgText(frame.name, width - 2 * SVG_GRAPH.padding);
        }
    }
}

/**
 * Marks the matches and returns their share. Frames come depth first, so a match below another
 * match starts before that one ends, and is not counted twice.
 * @param {SvgFrame[]} frames @param {string} text
 */
function searchSvg(frames, text) {
    const root = frames[0];
    const matched = { total: 0, base: 0, end: 0 };
    for (const frame of frames) {
        const found = frame !== root && frame.name.toLowerCase().includes(text.toLowerCase());
        frame.group.classList.toggle("match", found);
        if (found && frame.start >= matched.end) {
            matched.total += frame.total;
            matched.base += frame.base;
            matched.end = frame.end;
        }
    }
    /** @param {"total" | "base"} side */
    const share = (side) => `${((100 * matched[side]) / (root[side] || 1)).toFixed(1)}%`;
    return root.base > 0 ? `${share("base")} → ${share("total")}` : share("total");
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function appendToSvg(tag, attributes) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) {
        node.setAttribute(name, String(value));
    }
    return document.documentElement.appendChild(node);
}

/** A real text field, since a sandboxed page may not call prompt(). */
function addSvgSearchField() {
    const field = /** @type {HTMLInputElement} */ (
        document.createElementNS("http://www.w3.org/1999/xhtml", "input")
    );
    field.placeholder = "Search functions";
    field.setAttribute("aria-label", field.placeholder);
    appendToSvg("foreignObject", { x: 964, y: 10, width: 220, height: 26 }).append(field);
    return field;
}

/** @param {Element} graph @param {Element} details */
function animateSvg(graph, details) {
    const frames = Array.from(graph.children, readSvgFrame);
    const field = addSvgSearchField();
    const matched = appendToSvg("text", { id: "matched", x: 954, y: 27 });
    const bound = graph.getAttribute("data-complete") === "1" ? "" : "at least ";
    /** @param {Event} event */
    const frameOf = (event) =>
        frames.find((frame) => frame.group === /** @type {Node} */ (event.target).parentNode);
    const search = () => {
        const share = searchSvg(frames, field.value);
        graph.classList.toggle("searching", field.value !== "");
        matched.textContent = field.value === "" ? "" : `Matched: ${bound}${share}`;
    };

    details.textContent = SVG_HINT;
    field.addEventListener("input", search);
    graph.addEventListener("click", (event) => zoomSvg(frames, frameOf(event) || frames[0]));
    document.addEventListener("mouseover", (event) => {
        const frame = frameOf(event);
        details.textContent = frame
            ? `${fitSvgText(frame.name, SVG_GRAPH.width * 0.6)}: ${frame.details}`
            : SVG_HINT;
    });
    document.addEventListener("keydown", (event) => {
        if (event.key === "/" && event.target !== field) {
            event.preventDefault();
            field.focus();
        } else if (event.key === "Escape") {
            field.value = "";
            field.blur();
            search();
            zoomSvg(frames, frames[0]);
        }
    });
}

{
    const graph = document.getElementById("frames");
    const details = document.getElementById("details");
    if (graph && details) {
        animateSvg(graph, details);
    }
}
