"""Someone who uses every part of the profiler at random, and often walks away."""

import gzip
import time
from typing import Any

from harness import Response, Server, features, parse_collapsed
from harness.client import with_query
from harness.contract import complaint, content_type

from .actor import Actor, Line
from .ledger import Ledger

Parameters = dict[str, Any]

# Operators get in each other's way, and some ask for what this host or engine cannot do.
REFUSALS = (404, 409, 410, 429, 501)
VIEWS: tuple[Parameters, ...] = (
    {},
    {},
    {"group": "location,pid"},
    {"group": "thread", "reverse": 1},
    {"focus": "workload", "value": "count"},
)
LABELLED_VIEWS: tuple[Parameters, ...] = (
    {"group": "uri,client"},
    {"group": "activity", "label": "uri:/work"},
)


class Operator(Actor):
    interval = 0.9

    def __init__(self, server: Server, ledger: Ledger, seed: str, has_labels: bool) -> None:
        super().__init__(server, ledger, seed)
        self._views = VIEWS + LABELLED_VIEWS * has_labels
        self.sources = features.sources(server)
        self._routes = features.routes(server)
        self._formats = server.profiler("status").json()["formats"]
        self._deck: list[features.Source] = []

    def turn(self) -> None:
        habits = (
            self.wait,
            self.start_and_stop,
            self.leave_early,
            self.start_and_drop,
            self.browse,
        )
        self.random.choices(habits, (3, 3, 3, 2, 2))[0]()

    def wait(self) -> None:
        source, settings = self._capture()
        if self._ask("profile", settings | self._view()):
            self.ledger.count(f"profiles of {source}")

    def start_and_stop(self) -> None:
        source, settings = self._capture()
        if started := self._ask("start", settings | {"seconds": 2}):
            time.sleep(settings["seconds"])
            if self._ask("stop", {"id": started.json()["id"]} | self._view()):
                self.ledger.count(f"profiles of {source}")

    def leave_early(self) -> None:
        """During the capture, or just after it, while the profile is being made."""
        _, settings = self._capture()
        line = Line(self.server, self.ledger)
        line.send("GET", self._path("profile", settings | self._view()))
        moment = self.random.choice((self.random.random(), 1)) * settings["seconds"]
        time.sleep(moment + self.random.uniform(0, 0.02))
        line.close()
        self.ledger.count("abandoned")

    def start_and_drop(self) -> None:
        """Looks at a running capture, then deletes it or lets it run out."""
        _, settings = self._capture()
        if started := self._ask("start", settings | {"seconds": 1.2}):
            route = f"profiles/{started.json()['id']}"
            time.sleep(settings["seconds"])
            if self.random.random() < 0.3:
                self._ask(route, self._view())
            if self.random.random() < 0.7:
                self._ask(route, {}, "DELETE")

    def browse(self) -> None:
        if self._ask("profile", {"event": "latency", "seconds": 0} | self._view()):
            self.ledger.count("lists of requests in flight")
        for route in self.random.sample(sorted(self._routes), 2):
            takes_time = "seconds" in self._routes[route]
            if self._ask(route, {"seconds": self._seconds()} if takes_time else {}):
                self.ledger.count(f"answers from /{route}")

    def _seconds(self) -> float:
        return self.random.choice((0.001, 0.02, 0.1, 0.2, 0.4, 0.7))

    def _capture(self) -> tuple[features.Source, Parameters]:
        """Deals from a shuffled deck, so that even a short run has every source."""
        if not self._deck:
            self._deck = [
                each for each in self.sources if each.available or self.random.random() < 0.1
            ]
            self.random.shuffle(self._deck)
        source = self._deck.pop()
        settings = source.parameters | {"seconds": self._seconds()}
        if source.engine == "timer":
            settings["hz"] = self.random.choice((19, 100, 1000))
        if source.event == "latency":
            settings["hz"] = self.random.choice((19, 100, 1000))
            settings["slower"] = self.random.choice(("0", "2ms", "50ms"))
        if source.engine == "builtin":
            settings["interval"] = self.random.choice(("16k", "512k"))
        return source, settings

    def _view(self) -> Parameters:
        name = self.random.choice(self._formats)
        return {"format": name} | ({} if name == "raw" else self.random.choice(self._views))

    def _path(self, route: str, parameters: Parameters) -> str:
        return str(with_query(f"{self.server.mount}/{route}", parameters))

    def _ask(self, route: str, parameters: Parameters, method: str = "GET") -> Response | None:
        """The answer if it is a success. Any answer must be well formed."""
        path = self._path(route, parameters)
        line = Line(self.server, self.ledger)
        response = line.ask(method, path)
        line.close()
        if response is None:
            return None
        # Only some events have a raw format, and only some engines have labels.
        may_be_unsuitable = parameters.get("format") == "raw" or "group" in parameters
        self.ledger.count(f"status {response.status}")
        if response.status in REFUSALS or (response.status == 400 and may_be_unsuitable):
            complaint(response, response.status)
            return None
        assert response.status == 200, f"{path}: {response.status} {response.body[:300]!r}"
        if content_type(response) == "application/json":
            response.json()
        elif parameters.get("format") == "pprof":
            gzip.decompress(response.body)
        elif parameters.get("format") == "collapsed":
            parse_collapsed(response.text)
        return response
