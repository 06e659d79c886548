// What a search in the SVG matches, and its share or change.

/** @typedef {{total: number, base: number}} SvgWeight */

/**
 * Marks the matches and returns their weight. Frames come depth first, so a match below another
 * match starts before that one ends, and is not counted twice.
 * @param {SvgFrame[]} frames @param {(name: string) => boolean} isMatch
 */
function markSvgMatches(frames, isMatch) {
    const matched = { total: 0, base: 0, end: 0 };
    for (const frame of frames) {
        const found = frame.depth > 0 && isMatch(frame.name);
        frame.group.classList.toggle("match", found);
        if (found && frame.start >= matched.end) {
            matched.total += frame.total;
            matched.base += frame.base;
            matched.end = frame.end;
        }
    }
    return matched;
}

/**
 * Returns a function that weighs the matches in all stacks, drawn or not, from what
 * render/svg_search.c wrote. A picture that draws them all has none.
 */
function readSvgSearchIndex() {
    const [stacks, names] = ["stacks", "names"].map((id) => document.getElementById(id));
    if (!stacks || !names) {
        return null;
    }
    const list = decodeIntegers(String(stacks.textContent));
    const lines = String(names.textContent).split("\n");

    return (/** @type {(name: string) => boolean} */ isMatch) => {
        const matches = lines.map(isMatch);
        const matched = { total: 0, base: 0 };
        let outermost = Infinity; // the depth of the stack's first match
        for (let at = 0; at < list.length; at += 2) {
            const [shared, more] = [list[at++], list[at++]];
            outermost = outermost < shared ? outermost : Infinity;
            for (let depth = shared; depth < shared + more; depth++) {
                outermost = matches[list[at++]] ? Math.min(outermost, depth) : outermost;
            }
            if (outermost < Infinity) {
                matched.total += list[at];
                matched.base += list[at + 1];
            }
        }
        return matched;
    };
}

/** @param {Element} graph @param {SvgWeight} weight @param {SvgWeight} whole */
function describeSvgWeight(graph, { total, base }, whole) {
    const unit = String(graph.getAttribute("data-unit"));
    const noise = graph.getAttribute("data-difference");
    if (noise === null) {
        return formatShare(total, whole.total);
    }
    const { text } = compareWeights({ total, base }, noise.split(" ").map(Number), unit);
    return `${formatQuantity(base, unit)} → ${formatQuantity(total, unit)} (${text})`;
}

/**
 * Returns a function that searches, and says what it found.
 * @param {Element} graph @param {SvgFrame[]} frames
 */
function makeSvgSearch(graph, frames) {
    const weighAll = readSvgSearchIndex();

    return (/** @type {string} */ text) => {
        /** @param {string} name */
        const isMatch = (name) =>
            text.startsWith("=")
                ? text === `=${name.trim()}`
                : name.toLowerCase().includes(text.toLowerCase());
        const drawn = markSvgMatches(frames, isMatch);
        const all = weighAll ? weighAll(isMatch) : drawn;
        const undrawn = all.total + all.base > drawn.total + drawn.base ? ", not all drawn" : "";
        return `Matched: ${describeSvgWeight(graph, all, frames[0])}${undrawn}`;
    };
}
