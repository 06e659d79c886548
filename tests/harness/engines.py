"""Using every engine and route that a server has, whichever those are."""

from . import features
from .client import with_query
from .collapsed import parse_collapsed
from .contract import complaint, id_once_joined

SIDE_BY_SIDE = 7
FINE = {"timer": {"hz": 250}, "builtin": {"interval": "64k"}}


def rounds(sources):
    """Groups that can run at once: /start takes one capture of each event."""
    groups = []
    for source in sources:
        for group in groups:
            if len(group) < SIDE_BY_SIDE and source.event not in {each.event for each in group}:
                group.append(source)
                break
        else:
            groups.append([source])
    return groups


def working(server):
    return [source for source in features.sources(server) if source.available]


def start(client, source, expect=200):
    response = client.profiler("start", expect, **source.parameters, **FINE.get(source.engine, {}))
    assert response.status != 400, response.text
    return response


def record(client, sources, activity):
    """Runs `activity` under each source. Returns the stacks by name, such as "cpu/timer"."""
    stacks = {}
    for group in rounds(sources):
        ids = [id_once_joined(client, start(client, source)) for source in group]
        try:
            activity()
        finally:
            stopped = [client.profiler("stop", None, id=each, format="collapsed") for each in ids]
        for source, response in zip(group, stopped):
            assert response.status == 200, f"{source}: {response.text}"
            stacks[str(source)] = parse_collapsed(response.text)
    return stacks


def check_answer(response):
    """A success, or an error that explains itself."""
    if response.status != 200:
        assert len(complaint(response, response.status)) > 30
    return response.status == 200


def visit_routes(client, routes):
    """Asks for every route, briefly, and returns those that failed with what they said."""
    failed = {}
    for route, parameters in routes.items():
        query = {"seconds": 0.01} if "seconds" in parameters else {}
        response = client.get(with_query(f"{client.mount}/{route}", query))
        if not check_answer(response):
            failed[route] = response
    return failed
