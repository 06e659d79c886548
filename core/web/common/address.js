// A page from /profile, /recent and the like takes the address that names what it shows, so that
// reloading, going back, saving or copying it neither records again nor shows another time.

/**
 * Returns this page's lasting URL, or "" if the server does not keep what it shows.
 * @param {string} permalink As http/permalink.h describes it; empty unless a browser asked.
 */
function lastingUrl(permalink) {
    const [route, lasting] = permalink.split(" ");
    const path = location.pathname.replace(/\/+$/, "");
    // A saved copy, or a page behind a rewrite, is where it is.
    if (!route || location.protocol === "file:" || !path.toLowerCase().endsWith(route)) {
        return location.href.split("#")[0];
    }
    const mount = `${location.protocol}//${location.host}${path.slice(0, -route.length)}`;
    return lasting && mount + lasting;
}

/**
 * Safari refuses this in a sandbox, so a page does it last.
 * @param {string} url
 */
function takeAddress(url) {
    if (url && location.protocol !== "file:") {
        history.replaceState(null, "", url + location.hash);
    }
}
