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
 * How many frames lie above the entry point: in a latency profile, the request's states.
 * @param {Sample} sample
 */
function entryDepth(sample) {
    let depth = 0;
    while (depth < sample.length - 1 && isState[functionAt(sample, depth)]) {
        depth++;
    }
    return depth;
}

/** Other frames that are not code have brackets, and one at the root means a cut stack. */
const isState = functions.map(({ name, library }) => library === "" && !name.startsWith("["));

/**
 * By entry point: the frame that stands for its trunk, and the functions in that.
 * @returns {Map<number, {index: number, members: number[]}>}
 */
function findTrunks() {
    /** @type {Map<number, {stack: number[], longest: number}>} */
    const entries = new Map();
    for (const sample of allSamples) {
        const skipped = entryDepth(sample);
        const length = sample.length - skipped;
        /** @param {number} depth */
        const own = (depth) => functionAt(sample, skipped + depth);
        const entry = entries.get(own(0)) || {
            stack: Array.from({ length }, (_, depth) => own(depth)),
            longest: 0,
        };
        const parting = entry.stack.findIndex(
            (index, depth) =>
                depth >= length ||
                index !== own(depth) ||
                functions[index].library === "" ||
                frameKinds[index] === SCRIPT_FRAME
        );
        entry.stack.length = parting < 0 ? entry.stack.length : parting;
        entry.longest = Math.max(entry.longest, length);
        entries.set(own(0), entry);
    }
    const found = new Map();
    for (const [outermost, { stack, longest }] of entries) {
        // The frame where stacks part stays, and so does the end of a stack that has no rival.
        const length = Math.min(stack.length - 1, longest - TRUNK.framesLeft);
        if (length >= TRUNK.shortest) {
            const name = `${functions[outermost].name} … ${length} frames`;
            found.set(outermost, { index: markerFunction(name), members: stack.slice(0, length) });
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
