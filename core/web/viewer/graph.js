// The flame graph: a canvas as large as the window, redrawn as the graph scrolls behind it.

const ROW_HEIGHT = 20;
const NARROWEST_PIXELS = 0.4;
const CHANGE_COLOURS = { grew: 0xf2645a, shrank: 0x4f9cf0, unchanged: 0xdcdfe4 };

/** @typedef {{frame: Frame, x: number, width: number}} Box */

/** @param {number} from @param {number} to @param {number} part */
function blendColours(from, to = 0, part = 0) {
    const channels = [16, 8, 0].map((shift) =>
        Math.round(((from >> shift) & 255) * (1 - part) + ((to >> shift) & 255) * part)
    );
    return `rgb(${channels})`;
}

/** @param {Frame} frame */
function frameColour({ index, total, base }) {
    if (profile.difference) {
        const isChance = isWithinChance({ total, base }, profile.noise);
        const change = isChance ? 0 : (total - base) / Math.max(total, base);
        const { grew, shrank, unchanged } = CHANGE_COLOURS;
        return blendColours(unchanged, change > 0 ? grew : shrank, Math.abs(change));
    }
    return blendColours(functions[index].colour, 0xffffff, 0.06 * (functions[index].key % 5));
}

class FlameGraph {
    /** @param {CallTree} tree */
    constructor(tree) {
        this.tree = tree;
        this.zoom = tree.root;
        this.cursor = tree.root;
        /** @type {boolean[] | null} */
        this.matches = null;
        /** @type {Box[][]} */
        this.rows = [];
        this.scroller = byId("scroller");
        this.canvas = typedById("graph", HTMLCanvasElement);
        this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    }

    /** @param {CallTree} tree @param {Frame} zoom @param {boolean[] | null} matches */
    show(tree, zoom, matches) {
        const moved = zoom !== this.zoom;
        Object.assign(this, { tree, zoom, matches });
        this.layOut();
        if (moved) {
            this.moveCursor(zoom);
        }
    }

    layOut() {
        const width = byId("extent").clientWidth;
        const callers = this.zoom.path().slice(0, -1);
        this.rows = callers.map((frame) => [{ frame, x: 0, width }]);
        if (sizeOf(this.zoom) > 0) {
            this.place(this.zoom, 0, width / sizeOf(this.zoom));
        }
        byId("extent").style.height = `${(this.rows.length + 1) * ROW_HEIGHT}px`;
        this.draw();
    }

    /** @param {Frame} frame @param {number} x @param {number} scale */
    place(frame, x, scale) {
        const row = this.rows[frame.depth] || (this.rows[frame.depth] = []);
        row.push({ frame, x, width: sizeOf(frame) * scale });
        for (const child of this.tree.childrenOf(frame)) {
            if (sizeOf(child) * scale >= NARROWEST_PIXELS) {
                this.place(child, x, scale);
            }
            x += sizeOf(child) * scale;
        }
    }

    draw() {
        const { canvas, pen, scroller } = this;
        const height = Math.min(scroller.clientHeight, this.rows.length * ROW_HEIGHT);
        const top = scroller.scrollTop;
        canvas.style.height = `${height}px`;
        canvas.width = canvas.clientWidth * devicePixelRatio;
        canvas.height = height * devicePixelRatio;
        pen.scale(devicePixelRatio, devicePixelRatio);
        pen.translate(0, -top);
        pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
        pen.strokeStyle = getComputedStyle(canvas).color;
        pen.lineWidth = 2;
        Object.assign(pen, { textRendering: "optimizeSpeed" }); // no ligatures, as in theme.css
        for (const row of this.rows.slice(top / ROW_HEIGHT, (top + height) / ROW_HEIGHT + 1)) {
            row.forEach((box) => this.drawBox(box));
        }
    }

    /** @param {Box} box */
    drawBox({ frame, x, width }) {
        const pen = this.pen;
        const y = frame.depth * ROW_HEIGHT;
        const faded = this.matches ? !this.matches[frame.index] : frame.depth < this.zoom.depth;
        const inner = width > 3 ? width - 1 : width;
        pen.globalAlpha = faded ? 0.3 : 1;
        pen.fillStyle = frameColour(frame);
        pen.fillRect(x, y, inner, ROW_HEIGHT - 1);
        pen.globalAlpha = faded ? 0.7 : 1;
        if (width > 28) {
            pen.fillStyle = faded ? pen.strokeStyle : "#1c2128";
            pen.fillText(this.fit(functions[frame.index].name, width - 10), x + 5, y + 14);
        }
        if (frame === this.cursor && document.activeElement === this.scroller) {
            pen.strokeRect(x + 1, y + 1, Math.max(inner - 2, 0), ROW_HEIGHT - 3);
        }
    }

    /** @param {string} name @param {number} room */
    fit(name, room) {
        let text = name;
        let length = name.length;
        for (let width; length > 1 && (width = this.pen.measureText(text).width) > room; ) {
            length = Math.min(length - 1, Math.floor((length * room) / width));
            text = `${name.slice(0, length)}…`;
        }
        return text;
    }

    /** @param {MouseEvent} event */
    frameAt({ offsetX, offsetY }) {
        const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] || [];
        const box = row.find(({ x, width }) => offsetX >= x && offsetX < x + width);
        return box && box.frame;
    }

    /**
     * The frame that an arrow key leads to. Down takes the widest callee.
     * @param {string} key
     */
    neighbour(key) {
        const { cursor, rows } = this;
        if (key === "ArrowUp") {
            return cursor.parent;
        }
        if (key === "ArrowDown") {
            const below = (rows[cursor.depth + 1] || []).filter((b) => b.frame.parent === cursor);
            return below.sort((a, b) => b.width - a.width).map((box) => box.frame)[0];
        }
        const row = (rows[cursor.depth] || []).map((box) => box.frame);
        return row[row.indexOf(cursor) + (key === "ArrowLeft" ? -1 : 1)];
    }

    /** @param {Frame} frame */
    moveCursor(frame) {
        const { scroller } = this;
        const y = frame.depth * ROW_HEIGHT;
        const least = y + 3 * ROW_HEIGHT - scroller.clientHeight;
        this.cursor = frame;
        scroller.scrollTop = Math.min(y, Math.max(scroller.scrollTop, least));
        const [name, weight, library] = this.describe(frame);
        byId("details").replaceChildren(
            element("span", { title: name }, name),
            element("span", { className: "figures" }, ` · ${weight}`),
            element("span", { className: "library" }, library && ` · ${library}`)
        );
        this.draw();
    }

    /**
     * Its name, weight and library.
     * @param {Frame} frame
     */
    describe(frame) {
        const { name, library } = functions[frame.index];
        return [name, describeWeight(frame, this.tree.root), library];
    }
}
