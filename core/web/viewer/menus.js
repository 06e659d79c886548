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

/** A label can have a value for each request. */
const MOST_OWN_VALUES = 200;

function addLabelMenus() {
    document.querySelectorAll("select[id^=label-]").forEach((menu) => menu.remove());
    for (const name of OWN_LABELS) {
        const id = `label-${name}`;
        FILTER_MENUS[id] = { everything: `Any ${name}`, names: [name], textOf: ([value]) => value };
        const menu = element("select", { id });
        menu.setAttribute("aria-label", `Label ${name}`);
        byId("group").before(menu);
    }
}

/**
 * Lists what the other filters keep, heaviest first, or in a difference by change.
 * @param {string} id @param {Record<string, string>} view
 */
function showFilterMenu(id, view) {
    const { everything, names, textOf } = FILTER_MENUS[id];
    const menu = typedById(id, HTMLSelectElement);
    /** @param {Record<string, string>} labels */
    const keyOf = (labels) => JSON.stringify(names.map((name) => labelValue(labels, name)));
    /** @param {string[]} values */
    const filterOf = (values) =>
        Object.fromEntries(names.map((name, i) => [filterKey(name), values[i]]));
    const blanks = names.map(() => "");
    const chosen = JSON.stringify(names.map((name) => view[filterKey(name)]));
    const kept = labelsKept({ ...view, ...filterOf(blanks) });
    const keys = profile.labels.map(keyOf);
    const whole = { total: 0, base: 0 };
    // The present choice is listed even if the other filters leave nothing of it.
    const weights = new Map([[chosen, { ...whole }]]);
    weights.delete(JSON.stringify(blanks));

    for (const sample of allSamples.filter(({ labels }) => kept[labels])) {
        const weight = weights.get(keys[sample.labels]) || { total: 0, base: 0 };
        weights.set(keys[sample.labels], weight);
        addWeight(weight, sample);
        addWeight(whole, sample);
    }
    menu.replaceChildren(new Option(everything, JSON.stringify(blanks)));
    const most = OWN_LABELS.includes(names[0]) ? MOST_OWN_VALUES : Infinity;
    const listed = [...weights]
        .sort((a, b) => rankOf(b[1]) - rankOf(a[1]))
        .filter(([key], rank) => rank < most || key === chosen);
    for (const [key, { total, base }] of listed) {
        const figure = profile.difference
            ? changeOf({ total, base }).text
            : formatShare(total, whole.total);
        menu.append(new Option(`${figure} · ${textOf(JSON.parse(key))}`, key));
    }
    if (listed.length < weights.size) {
        menu.append(element("option", { disabled: true }, `${weights.size - listed.length} more`));
    }
    menu.value = chosen;
    menu.onchange = () => changeView(filterOf(JSON.parse(menu.value)));
}
