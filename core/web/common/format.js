// Amounts as people read them, spelled as render/quantity.c spells them.

/** @type {Record<string, {step: number, suffixes: string[]}>} */
const SCALES = {
    nanoseconds: { step: 1000, suffixes: [" ns", " us", " ms", " s"] },
    bytes: { step: 1024, suffixes: [" B", " KiB", " MiB", " GiB", " TiB"] },
    count: { step: 1000, suffixes: ["", " k", " M", " G", " T"] },
};

/** @param {number} amount @param {string} unit */
function formatQuantity(amount, unit) {
    const { step, suffixes } = SCALES[unit];
    let value = amount;
    let rank = 0;
    while (Math.abs(value) >= 999.5 && rank + 1 < suffixes.length) {
        value /= step;
        rank++;
    }
    const size = Math.abs(value);
    const decimals = rank === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
    return amount === 0 ? "0" : value.toFixed(decimals) + suffixes[rank];
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
    const share = whole > 0 ? (100 * part) / whole : 0;
    return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** @param {number} seconds */
function formatSeconds(seconds) {
    const whole = Math.round(seconds);
    if (whole < 60) {
        return `${whole < 10 ? Number(seconds.toFixed(1)) : whole} s`;
    }
    const parts = [
        `${Math.floor(whole / 3600)} h`,
        `${Math.floor(whole / 60) % 60} min`,
        `${whole % 60} s`,
    ];
    return parts.filter((part) => !part.startsWith("0")).join(" ");
}

/** @param {number} count @param {string} noun */
function formatCount(count, noun) {
    return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * The margin of a change, as profile/margin.c works it out.
 * @param {{total: number, base: number}} weight
 * @param {number[]} noise the weight of one sample, after and before
 */
function marginOf({ total, base }, [after, before]) {
    const [a, b] = [Math.abs(total), Math.abs(base)];
    return 3 * Math.sqrt(Math.max(a * after + b * before, a * before + b * after));
}

/** @param {{total: number, base: number}} weight @param {number[]} noise */
function isWithinChance(weight, noise) {
    const size = Math.abs(weight.total - weight.base);
    return size > 0 && size <= marginOf(weight, noise);
}

/** @param {{total: number, base: number}} weight @param {number[]} noise @param {string} unit */
function compareWeights(weight, noise, unit) {
    const amount = weight.total - weight.base;
    const change = (amount > 0 ? "+" : "") + formatQuantity(amount, unit);
    const within = `+/- ${formatQuantity(Math.round(marginOf(weight, noise)), unit)}`;
    const isChance = isWithinChance(weight, noise);
    const text = `${change} ${within}${isChance ? ", within chance" : ""}`;
    return { change, within, isChance, text };
}
