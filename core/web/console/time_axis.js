// The timeline's scales, and its bars: from minutes to days in the same width.

/**
 * @typedef {{from: number, until: number}} Span
 * @typedef {Span & {cpu_seconds: number}} Step
 * @typedef {Step & {peak: number}} Bar
 */

const STEP_SECONDS = 10;
const ROUND_SECONDS = [10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400];

/** @param {number} least @returns {number} A round time that is at least as long. */
function roundUpSeconds(least) {
    return ROUND_SECONDS.find((each) => each >= least) || 86400 * Math.ceil(least / 86400);
}

/** @param {number} least @returns {number} A round number that is at least as large. */
function roundUp(least) {
    const unit = 10 ** Math.floor(Math.log10(least));
    return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((each) => each * unit >= least) || 10);
}

/**
 * A step that has only just begun would turn one sample into a spike.
 * @param {Step} step
 */
function coresOf(step) {
    return step.cpu_seconds / Math.max(1, step.until - step.from);
}

/**
 * Joins steps into bars of about `seconds`. A bar is as high as its busiest step, so that a short
 * spike still shows among days.
 * @param {Step[]} steps @param {number} seconds
 */
function joinSteps(steps, seconds) {
    /** @type {Map<number, Bar>} */
    const bars = new Map();
    for (const step of steps) {
        const middle = (step.from + step.until) / 2;
        const key = seconds > STEP_SECONDS ? Math.floor(middle / seconds) : step.from;
        const bar = bars.get(key) || { ...step, cpu_seconds: 0, peak: 0 };
        bar.until = Math.max(bar.until, step.until);
        bar.cpu_seconds += step.cpu_seconds;
        bar.peak = Math.max(bar.peak, coresOf(step));
        bars.set(key, bar);
    }
    return [...bars.values()];
}

/**
 * Round local times within `span`, each with its label.
 * @param {Span} span @param {number} most
 */
function timeMarks({ from, until }, most) {
    const gap = roundUpSeconds(Math.max(60, (until - from) / most));
    const zone = -60 * new Date(until * 1000).getTimezoneOffset();
    const marks = [];
    for (let at = Math.ceil((from + zone) / gap) * gap - zone; at <= until; at += gap) {
        const time = new Date(at * 1000);
        const isDay = gap >= 86400 || (time.getHours() === 0 && time.getMinutes() === 0);
        const text = isDay
            ? time.toLocaleDateString([], { month: "short", day: "numeric" })
            : time.toLocaleTimeString([], { timeStyle: "short" });
        marks.push({ at, text });
    }
    return marks;
}
