"""Asks /diagnose, and checks what holds for every answer."""

import json
import time
from urllib.parse import urlsplit

# Rules that other work on the same machine makes true. They count only where a test plants them.
AMBIENT = ("starv", "throttl", "backend")


# Without it httpd looks for .htaccess files, which is a good part of a cheap request's cost.
NO_OVERRIDES = "<Directory />\nAllowOverride None\n</Directory>\n"


def seconds_to_use(server, cpu_seconds):
    """Waits for a load to arrive, and returns how long the workers need to use that much CPU.

    That is at their present pace, but at 0.6 cores at most: other work may begin at any moment.
    """
    meter, start = server.cpu_meter(), time.monotonic()
    meter.wait(0.1)
    pace = meter.total() / 1e9 / (time.monotonic() - start)
    return round(cpu_seconds / min(pace, 0.6), 3)


class Diagnosis:
    """One answer of `server`. Ask while a load runs:

    with wrk(server, "/catalog/"):
        finding = Diagnosis(server).first("compression")
    """

    def __init__(self, server, seconds=1):
        self.server = server
        response = server.get(f"{server.mount}/diagnose?format=json&seconds={seconds}")
        assert response.status == 200, response.text
        self.json = response.json()
        self.findings = self.json["findings"]
        scores = [each["score"] for each in self.findings]
        assert scores == sorted(scores, reverse=True), self
        assert (self.json["status"] == "findings") == bool(self.findings), self

    def __repr__(self):
        return json.dumps(self.json, indent=1)

    def rules(self, planted=None):
        """The findings' rules in order, without the ambient ones other than `planted`."""
        names = [each["rule"] for each in self.findings]
        return [name for name in names if name == planted or not any(a in name for a in AMBIENT)]

    def first(self, rule, beside=None):
        """Asserts that `rule` comes first and is complete, and returns its finding.

        `beside` is another rule that the same fault makes true, and that may outrank it.
        """
        assert [name for name in self.rules(rule) if name != beside][:1] == [rule], self
        finding = next(each for each in self.findings if each["rule"] == rule)
        assert finding["what"] and finding["amount"]["text"] and finding["advice"], self
        assert finding["evidence"].startswith(self.server.url(self.server.mount)), self
        return finding

    def evidence(self, finding, **more):
        """Opens the URL of a finding's evidence with `more` parameters, and returns the text."""
        url = urlsplit(finding["evidence"])
        query = "&".join([url.query, *(f"{name}={value}" for name, value in more.items())])
        response = self.server.get(f"{url.path}?{query}")
        assert response.status == 200, response.text
        return response.text

    def assert_gone(self, rule):
        """Asserts that `rule` is not found, though everything was recorded."""
        assert rule not in self.rules(rule), self
        assert len(self.json["recorded"]) == 5, self
