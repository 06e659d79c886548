// The menus that filter by labels.

/**
 * By the id of their element. A menu's values are those of its labels, as JSON.
 * @type {Record<string, {everything: string, names: string[], textOf: (to: string[]) => string}>}
 */
const FILTER_MENUS = {
    location: {
        everything: "All locations",
        names: ["server", "location"],
        textOf: ([server, path]) =>
            hasManyServers || server === "[none]" ? `${path} on ${server}` : path,
    },
    pid: { everything: "All workers", names: ["pid"], textOf: ([pid]) => `pid ${pid}` },
};

/**
 * Lists what the other filters keep, heaviest first, or in a difference by change.
 * @param {string} id @param {Record<string, string>} view
 */
function showFilterMenu(id, view) {
    const { everything, names, textOf } = FILTER_MENUS[id];
    const menu = typedById(id, HTMLSelectElement);
    /** @param {Record<string, string>} labels */
    const keyOf = (labels) => JSON.stringify(names.map((name) => labels[name]));
    const unfiltered = { ...view, ...Object.fromEntries(names.map((name) => [name, ""])) };
    const kept = labelsKept(unfiltered);
    const keys = profile.labels.map(keyOf);
    const whole = { total: 0, base: 0 };
    // The present choice is listed even if the other filters leave nothing of it.
    const weights = new Map([[keyOf(view), { ...whole }]]);
    weights.delete(keyOf(unfiltered));

    for (const sample of allSamples.filter(({ labels }) => kept[labels])) {
        const weight = weights.get(keys[sample.labels]) || { total: 0, base: 0 };
        weights.set(keys[sample.labels], weight);
        addWeight(weight, sample);
        addWeight(whole, sample);
    }
    menu.replaceChildren(new Option(everything, keyOf(unfiltered)));
    for (const [key, { total, base }] of [...weights].sort((a, b) => rankOf(b[1]) - rankOf(a[1]))) {
        const figure = profile.difference
            ? changeOf({ total, base }).text
            : formatShare(total, whole.total);
        menu.append(new Option(`${figure} · ${textOf(JSON.parse(key))}`, key));
    }
    menu.value = keyOf(view);
    menu.onchange = () =>
        changeView(Object.fromEntries(names.map((name, i) => [name, JSON.parse(menu.value)[i]])));
}
