// Lists of integers, as prof_flame_put_integer writes them.

/** @param {string} text */
function decodeIntegers(text) {
    const integers = new Float64Array(text.length);
    let count = 0;
    let bits = 0;
    let place = 1;
    for (let i = 0; i < text.length; i++) {
        const digit = text.charCodeAt(i) - 63;
        bits += (digit & 31) * place;
        place *= 32;
        if (digit >= 32) {
            integers[count++] = bits % 2 ? (1 - bits) / 2 : bits / 2;
            bits = 0;
            place = 1;
        }
    }
    return integers.subarray(0, count);
}
