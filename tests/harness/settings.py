"""What a test may ask of a server."""

from dataclasses import dataclass, field, fields, replace

# Either one value for every server, or {"nginx": ..., "httpd": ...} with either key optional.
Lines = str | dict[str, str]
Names = list[str] | dict[str, list[str]]


@dataclass(frozen=True)
class Settings:
    """In configuration lines, @DIR@, @PORT@, @TLS_PORT@ and @SPARE_PORT@ are filled in.

    Every server has /index.html, /text.txt (64 kB of words) and, with `workload`, /work.
    """

    main: Lines = ""  # nginx's main context; global in httpd
    events: str = ""  # nginx only
    connections: int = 512  # nginx only: of each worker
    http: Lines = ""  # nginx's http block; global in httpd. Comes after the first server
    server: Lines = ""  # inside the first server or virtual host
    location: Lines = ""  # inside the profiler's location, after `profiler on`
    mount: str | None = "/profiler"  # None for no such location
    server_name: str | None = "example.test"
    modules: Names = field(default_factory=list)  # "ngx_http_js_module"; "remoteip"
    fixtures: list[str] = field(default_factory=list)  # nginx modules in build/fixtures

    load_profiler: bool = True
    workload: bool = True
    library: str = "libworkload.so"  # or "libworkload-stripped.so"

    tls: bool = False  # on `tls_port`
    http2: bool = False  # implies `tls`
    gzip: bool = False
    proxy: str | None = None  # /proxy/ is passed to this URL, which has no trailing slash
    php: bool = False  # prefork only
    lua: bool = False
    unix_socket: bool = False  # nginx only

    workers: int | None = None  # 2, or 8 for prefork
    threads: int = 16  # in each child of a threaded MPM
    single_process: bool = False  # nginx's `master_process off`
    environment: dict[str, str] = field(default_factory=dict)
    wrapper: Names = field(default_factory=list)  # a command that execs the server
    files: dict[str, str | bytes] = field(default_factory=dict)  # such as "htdocs/a.php"

    def for_host(self, host):
        """A copy with every choice between nginx and httpd made."""
        choices = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.type in (Lines, Names) and isinstance(value, dict):
                choices[each.name] = value.get(host, "" if each.type == Lines else [])
        return replace(self, **choices)
