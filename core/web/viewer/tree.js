// The call tree of the chosen samples. A frame finds its children when it is first wide enough to
// draw, so the cost follows the screen and not the size of the profile.

class Frame {
    /** @param {number} index @param {Frame | null} parent */
    constructor(index, parent) {
        this.index = index;
        this.parent = parent;
        /** @type {number} */
        this.depth = parent ? parent.depth + 1 : 0;
        this.total = 0;
        this.base = 0;
        /** @type {Sample[]} */
        this.samples = [];
        /** @type {Frame[] | null} */
        this.children = null;
    }

    /** @param {Sample} sample */
    add(sample) {
        this.samples.push(sample);
        addWeight(this, sample);
    }

    /**
     * From the root to this frame.
     * @returns {Frame[]}
     */
    path() {
        return this.parent ? [...this.parent.path(), this] : [this];
    }
}

class CallTree {
    /** @param {Record<string, string>} view */
    constructor(view) {
        const groups = view.group.split(",").filter((group) => GROUPS.includes(group));
        const kept = labelsKept(view);
        this.inverted = view.invert === "1";
        this.folded = view.fold === "1" && canFold(view);
        this.groupFrames = profile.labels.map((labels) =>
            groups.map((group) => markerFunction(`${group}=${labelValue(labels, group)}`))
        );
        this.root = new Frame(markerFunction("all"), null);
        const samples = view.scripts === "1" ? scriptSamples : allSamples;
        this.samples = samples.filter((sample) => kept[sample.labels]);
        this.samples.forEach((sample) => this.root.add(sample));
    }

    /**
     * The function below `depth` in a sample's stack, or -1.
     * @param {Sample} sample @param {number} depth
     */
    functionBelow(sample, depth) {
        const { start, length, labels } = sample;
        const groups = this.groupFrames[labels];
        let at = depth - groups.length;
        if (at < 0) {
            return groups[depth];
        }
        const entry = this.folded ? entryDepth(sample) : Infinity;
        const trunk = at >= entry && trunks.get(functionAt(sample, entry));
        if (trunk && at === entry) {
            return trunk.index;
        }
        at += trunk ? trunk.members.length - 1 : 0;
        return at < length ? stackFunctions[start + (this.inverted ? at : length - 1 - at)] : -1;
    }

    /** @param {Frame} frame */
    childrenOf(frame) {
        if (!frame.children) {
            /** @type {Map<number, Frame>} */
            const found = new Map();
            for (const sample of frame.samples) {
                const index = this.functionBelow(sample, frame.depth);
                let child = found.get(index);
                if (!child) {
                    found.set(index, (child = new Frame(index, frame)));
                }
                child.add(sample);
            }
            found.delete(-1);
            frame.samples = [];
            frame.children = [...found.values()]
                .filter((child) => sizeOf(child) > 0)
                .sort((a, b) => (functions[a.index].name < functions[b.index].name ? -1 : 1));
        }
        return frame.children;
    }

    /**
     * The frame that zoomKey named, or its nearest caller that this tree has.
     * @param {string} zoom
     */
    find(zoom) {
        let frame = this.root;
        for (const key of zoom.split(".").map((part) => parseInt(part, 36))) {
            const next = this.childrenOf(frame).find(({ index }) => functions[index].key === key);
            if (!next) {
                break;
            }
            frame = next;
        }
        return frame;
    }

    /**
     * A sample counts once, however many of its frames match.
     * @param {boolean[]} matches
     */
    weighMatches(matches) {
        const sum = { total: 0, base: 0 };
        for (const sample of this.samples) {
            let found = this.groupFrames[sample.labels].some((index) => matches[index]);
            for (let i = 0; i < sample.length && !found; i++) {
                found = matches[stackFunctions[sample.start + i]];
            }
            if (found) {
                addWeight(sum, sample);
            }
        }
        return sum;
    }

    /** Each function's own weight, and that with its callees. Recursion counts once. */
    weighFunctions() {
        const rows = functions.map((_, index) => ({
            index,
            self: { total: 0, base: 0 },
            total: { total: 0, base: 0 },
        }));
        const countedIn = new Int32Array(rows.length).fill(-1);
        for (const sample of this.samples) {
            addWeight(rows[stackFunctions[sample.start]].self, sample);
            for (let at = sample.start; at < sample.start + sample.length; at++) {
                const index = stackFunctions[at];
                if (countedIn[index] !== sample.start) {
                    countedIn[index] = sample.start;
                    addWeight(rows[index].total, sample);
                }
            }
        }
        return rows.filter(({ index }) => countedIn[index] >= 0);
    }
}

/**
 * For each set of labels, whether the view's filters keep it.
 * @param {Record<string, string>} view
 */
function labelsKept(view) {
    const chosen = GROUPS.filter((name) => view[filterKey(name)]);
    return profile.labels.map((labels) =>
        chosen.every((name) => view[filterKey(name)] === labelValue(labels, name))
    );
}

/** @param {Frame} frame */
function zoomKey(frame) {
    const keys = frame.path().map(({ index }) => functions[index].key.toString(36));
    return keys.slice(1).join(".");
}

/**
 * For each function, whether the search finds it.
 * @param {string} search
 */
function matchFunctions(search) {
    const text = search.toLowerCase();
    const exact = search.startsWith("=") || search.startsWith("library:");
    const root = markerFunction("all");
    const matches = functions.map(({ name, library }, index) =>
        exact
            ? search === `=${name.trim()}` || search === `library:${library}`
            : index !== root && name.toLowerCase().includes(text)
    );
    for (const { index, members } of trunks.values()) {
        matches[index] = members.some((member) => matches[member]);
    }
    return matches;
}
