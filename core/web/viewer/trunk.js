// The trunk: the outermost frames that all stacks with one entry point share, such as `main` and
// the event loop. The graph shows it as one frame.

const TRUNK = { shortest: 3, framesLeft: 6 };

/**
 * @param {Sample} sample
 * @param {number} depth 0 for the outermost frame
 */
function functionAt({ start, length }, depth) {
    return stackFunctions[start + length - 1 - depth];
}

/**
 * By outermost function: the frame that stands for its trunk, and the functions in that.
 * @returns {Map<number, {index: number, members: number[]}>}
 */
function findTrunks() {
    /** @type {Map<number, {first: Sample, shared: number, longest: number}>} */
    const entries = new Map();
    for (const sample of allSamples) {
        const outermost = functionAt(sample, 0);
        const entry = entries.get(outermost) || { first: sample, shared: Infinity, longest: 0 };
        let depth = 0;
        while (
            depth < Math.min(entry.shared, sample.length) &&
            functionAt(sample, depth) === functionAt(entry.first, depth) &&
            functions[functionAt(sample, depth)].library !== "" &&
            frameKinds[functionAt(sample, depth)] !== SCRIPT_FRAME
        ) {
            depth++;
        }
        entry.shared = depth;
        entry.longest = Math.max(entry.longest, sample.length);
        entries.set(outermost, entry);
    }
    const found = new Map();
    for (const [outermost, { first, shared, longest }] of entries) {
        // The frame where stacks part stays, and so does the end of a stack that has no rival.
        const length = Math.min(shared - 1, longest - TRUNK.framesLeft);
        if (length >= TRUNK.shortest) {
            const members = Array.from({ length }, (_, depth) => functionAt(first, depth));
            const name = `${functions[outermost].name} … ${length} frames`;
            found.set(outermost, { index: markerFunction(name), members });
        }
    }
    return found;
}

const trunks = findTrunks();

/** @param {number} index */
function isTrunk(index) {
    return [...trunks.values()].some((trunk) => trunk.index === index);
}

/** @param {Record<string, string>} view */
function canFold(view) {
    return trunks.size > 0 && view.invert !== "1" && view.scripts !== "1";
}
