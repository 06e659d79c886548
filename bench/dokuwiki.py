"""Debian's DokuWiki in a private httpd. It is only unpacked: installing it would publish a wiki."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import BUILD, Server
from harness.server import WORKER_USER

from .loads import Load

PACKAGES = ["dokuwiki", "php-geshi", "php-phpseclib"]
OWN_PATHS = re.compile(rb"(?<=['\"])(?=/(etc|var/lib|usr/share)/(dokuwiki|php))")
OFFLINE = "<?php $conf['updatecheck'] = 0; $conf['dnslookups'] = 0;"
UNPACKED = BUILD / "bench/dokuwiki"

SETTINGS: dict[str, Any] = {
    "php": True,
    "modules": ["alias"],
    "server": "Alias /wiki @DIR@/wiki/usr/share/dokuwiki",
}
# Without `purge` the page would come from the wiki's cache, and its parser would never run.
LOAD = Load("dokuwiki", "/wiki/doku.php?id=wiki:syntax&purge=true", SETTINGS)


def unpack() -> None:
    UNPACKED.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=UNPACKED.parent) as folder:
        subprocess.run(["apt-get", "-qq", "download", *PACKAGES], cwd=folder, check=True)
        for package in sorted(Path(folder).glob("*.deb")):  # a later one replaces links
            subprocess.run(["dpkg-deb", "--extract", package, f"{folder}/root"], check=True)
        Path(folder, "root").rename(UNPACKED)


def install(server: Server) -> None:
    """Copies the wiki into the server's directory, and moves the paths that it knows there."""
    if not UNPACKED.exists():
        unpack()
    root = server.directory / "wiki"
    shutil.copytree(UNPACKED, root, symlinks=True)
    for path in list(root.rglob("*")):
        if path.is_symlink() and (target := path.readlink()).is_absolute():
            path.unlink()
            path.symlink_to(f"{root}{target}")
        elif path.suffix == ".php" and OWN_PATHS.search(text := path.read_bytes()):
            path.write_bytes(OWN_PATHS.sub(bytes(root), text))
            os.utime(path, (0, 0))  # opcache passes over a file that has just changed
        if WORKER_USER:
            os.lchown(path, WORKER_USER.pw_uid, WORKER_USER.pw_gid)
    # Nothing may leave this machine, and the page embeds a feed.
    source = root / "var/lib/dokuwiki/data/pages/wiki/syntax.txt"
    source.write_text(source.read_text().replace("{{rss>", "rss "))
    (root / "etc/dokuwiki/local.php").write_text(OFFLINE)
    page = server.get(LOAD.path)
    assert "Formatting Syntax" in page.text and "</html>" in page.text, server.log()[-2000:]
