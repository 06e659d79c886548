// Building pages. Data only ever becomes a text node or a property, never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
function typedById(id, type) {
    const node = document.getElementById(id);
    if (!(node instanceof type)) {
        throw new Error(`The page has no ${type.name} called ${id}`);
    }
    return node;
}

/** @param {string} id */
function byId(id) {
    return typedById(id, HTMLElement);
}

/**
 * Leaves the same text alone, and with it the user's selection.
 * @param {Element} node @param {string} text
 */
function setText(node, text) {
    if (node.textContent !== text) {
        node.textContent = text;
    }
}
