// The profile that render/html.c put in the page.

/**
 * @typedef {object} Description
 * @property {string} permalink
 * @property {string} title
 * @property {string} summary
 * @property {string} unit
 * @property {boolean} difference
 * @property {number[]} noise see marginOf
 * @property {boolean} reverse
 * @property {string[]} groups
 * @property {string[]} notes
 * @property {number} markerColour
 * @property {{name: string, colour: number}[]} libraries
 * @property {string[]} names
 * @property {string} libraryOfName
 * @property {string} kindOfName empty without scripts
 * @property {Record<string, string>[]} labels
 *
 * @typedef {{total: number, base: number}} Weight
 * @typedef {{name: string, library: string, colour: number, key: number}} ProfileFunction
 * @typedef {Weight & {start: number, length: number, labels: number}} Sample
 */

const [DESCRIPTION, NODES, SAMPLES] = Array.from(
    byId(String(document.body.dataset.profile)).children,
    (script) => String(script.textContent)
);

/** @type {Description} */
const profile = JSON.parse(DESCRIPTION);

const BUILT_IN_LABELS = ["server", "location", "pid", "thread"];
const GROUPS = [...new Set([...BUILT_IN_LABELS, ...profile.labels.flatMap(Object.keys)])];

/** Those of profiler_label. A sample outside a request lacks them. */
const OWN_LABELS = GROUPS.slice(BUILT_IN_LABELS.length);

/** @param {Record<string, string>} labels @param {string} name */
function labelValue(labels, name) {
    return Object.keys(labels).includes(name) ? labels[name] : "[none]";
}

/**
 * Where a view keeps its filter on the label `name`, which the operator may have called "search".
 * @param {string} name
 */
function filterKey(name) {
    return BUILT_IN_LABELS.includes(name) ? name : `label.${name}`;
}

/**
 * The key names a function in a link. It depends on the names alone, so the link outlives a render.
 * @param {string} name @param {Description["libraries"][number]} [library]
 * @returns {ProfileFunction}
 */
function makeFunction(name, library = { name: "", colour: profile.markerColour }) {
    const identity = name + library.name;
    let key = 0x811c9dc5;
    for (let i = 0; i < identity.length; i++) {
        key = Math.imul(key ^ identity.charCodeAt(i), 0x01000193);
    }
    return { name, library: library.name, colour: library.colour, key: key >>> 0 };
}

const functions = Array.from(decodeIntegers(profile.libraryOfName), (library, i) =>
    makeFunction(profile.names[i], profile.libraries[library])
);

/** @type {Map<string, number>} */
const markers = new Map();

/**
 * The index of a frame that is not code: the root, or a group's.
 * @param {string} name
 */
function markerFunction(name) {
    if (!markers.has(name)) {
        markers.set(name, functions.push(makeFunction(name)) - 1);
    }
    return Number(markers.get(name));
}

/** Lays all stacks end to end in one array of functions, each with its leaf first. */
function readSamples() {
    const nodes = decodeIntegers(NODES);
    const rows = decodeIntegers(SAMPLES);
    const depths = new Uint16Array(nodes.length / 2 + 1);
    for (let node = 1; node < depths.length; node++) {
        depths[node] = depths[node - nodes[2 * node - 2]] + 1;
    }
    /** @type {Sample[]} */
    const samples = [];
    let start = 0;
    for (let i = 0; i < rows.length; i += 4) {
        const length = depths[rows[i]];
        samples.push({ start, length, labels: rows[i + 1], total: rows[i + 2], base: rows[i + 3] });
        start += length;
    }
    const stacks = new Uint32Array(profile.kindOfName ? 2 * start : start);
    for (let i = 0, at = 0; i < rows.length; i += 4) {
        for (let node = rows[i]; node > 0; node -= nodes[2 * node - 2]) {
            stacks[at++] = nodes[2 * node - 1];
        }
    }
    return { allSamples: samples, stackFunctions: stacks };
}

const { allSamples, stackFunctions } = readSamples();

const [SCRIPT_FRAME, NATIVE_FRAME] = [1, 2];
const frameKinds = decodeIntegers(profile.kindOfName);

/** The samples as frames=script shows them. Their stacks fill the array's second half. */
function readScriptSamples() {
    const standIn = markerFunction("[native code]");
    let end = stackFunctions.length / 2;
    return allSamples.map((sample) => {
        const stack = stackFunctions.subarray(sample.start, sample.start + sample.length);
        const start = end;
        let needsStandIn = !stack.some((index) => frameKinds[index] === SCRIPT_FRAME);
        for (const index of stack) {
            if (frameKinds[index] !== NATIVE_FRAME) {
                stackFunctions[end++] = index;
            } else if (needsStandIn) {
                stackFunctions[end++] = standIn;
                needsStandIn = false;
            }
        }
        return { ...sample, start, length: end - start };
    });
}

const hasBothKinds = frameKinds.includes(SCRIPT_FRAME) && frameKinds.includes(NATIVE_FRAME);
const scriptSamples = hasBothKinds ? readScriptSamples() : allSamples;

/** @param {Weight} sum @param {Weight} weight */
function addWeight(sum, weight) {
    sum.total += weight.total;
    sum.base += weight.base;
}

/**
 * In a difference, both captures together: code that has gone still has a width.
 * @param {Weight} weight
 */
function sizeOf(weight) {
    return weight.total + weight.base;
}

/**
 * What a list is ranked by: in a difference, the size of the change.
 * @param {Weight} weight
 */
function rankOf({ total, base }) {
    return Math.abs(total - base);
}

/** @param {Weight} weight */
function changeOf(weight) {
    return compareWeights(weight, profile.noise, profile.unit);
}

/** @param {Weight} weight @param {Weight} whole */
function describeWeight({ total, base }, whole) {
    const amount = formatQuantity(total, profile.unit);
    return profile.difference
        ? `${formatQuantity(base, profile.unit)} → ${amount} (${changeOf({ total, base }).text})`
        : `${formatShare(total, whole.total)} (${amount})`;
}
