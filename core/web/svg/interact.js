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
const SVG_BAR = { height: 60, detailsY: 52 };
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

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} values */
function appendToSvg(parent, tag, values) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(values)) {
        node.setAttribute(name, String(value));
    }
    return parent.appendChild(node);
}

/**
 * The search and `details`, which stay at the top of the window while the graph scrolls.
 * @param {Element} details
 */
function addSvgToolbar(details) {
    const saved = document.getElementById("toolbar");
    const bar = appendToSvg(document.documentElement, "g", { id: "toolbar" });
    const backdrop = appendToSvg(bar, "rect", { id: "backdrop", width: "100%", height: 0 });
    const matched = appendToSvg(bar, "text", { id: "matched", x: 954, y: 27 });
    // A real text field, since a sandboxed page may not call prompt().
    const field = /** @type {HTMLInputElement} */ (
        document.createElementNS("http://www.w3.org/1999/xhtml", "input")
    );
    field.placeholder = "Search functions";
    field.setAttribute("aria-label", field.placeholder);
    appendToSvg(bar, "foreignObject", { x: 964, y: 10, width: 220, height: 26 }).append(field);
    bar.append(details);
    saved?.remove();

    const follow = () => {
        const page = document.documentElement.getBoundingClientRect();
        const top = Math.max(0, (-page.top * (SVG_GRAPH.width + 2 * SVG_GRAPH.left)) / page.width);
        const lift = Math.min(top, Number(details.getAttribute("y")) - SVG_BAR.detailsY);
        bar.setAttribute("transform", `translate(0 ${top})`);
        details.setAttribute("transform", `translate(0 ${-lift})`);
        backdrop.setAttribute("height", String(top > lift ? SVG_BAR.height : 0));
    };
    addEventListener("scroll", follow);
    addEventListener("resize", follow);
    follow();
    return { field, matched };
}

/** @param {Element} graph @param {Element} details */
function animateSvg(graph, details) {
    const frames = Array.from(graph.children, readSvgFrame);
    const { field, matched } = addSvgToolbar(details);
    const searchFor = makeSvgSearch(graph, frames);
    /** @param {Event} event */
    const frameOf = (event) =>
        frames.find((frame) => frame.group === /** @type {Node} */ (event.target).parentNode);
    const search = () => {
        const text = field.value.trim();
        graph.classList.toggle("searching", text !== "");
        matched.textContent = text && searchFor(text);
    };
    // The name gives way to the figures.
    /** @param {SvgFrame} frame */
    const describe = ({ name, details: figures }) => {
        const room = SVG_GRAPH.width - (figures.length + 2) * SVG_GRAPH.characterWidth;
        return `${fitSvgText(name, Math.max(room, SVG_GRAPH.width / 3))}: ${figures}`;
    };

    details.textContent = SVG_HINT;
    field.addEventListener("input", search);
    graph.addEventListener("click", (event) => zoomSvg(frames, frameOf(event) || frames[0]));
    document.addEventListener("mouseover", (event) => {
        const frame = frameOf(event);
        details.textContent = frame ? describe(frame) : SVG_HINT;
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
    const permalink = document.getElementById("permalink");
    if (permalink) {
        takeAddress(lastingUrl(String(permalink.textContent)));
    }
}
