"""Free loopback ports that no other test run will be given."""

import random
import socket

from .client import LOOPBACK

# Below the ephemeral range, so that no client is handed one before the server binds it.
PORTS = range(20000, 32000)


def reserve_port(stack):
    """The port stays reserved, by an abstract socket named after it, until `stack` closes."""
    for port in random.SystemRandom().sample(PORTS, 100):
        claim = stack.enter_context(socket.socket(socket.AF_UNIX))
        with socket.socket() as probe:
            try:
                claim.bind(f"\0profiler-test-port-{port}")
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port
    raise RuntimeError("no free port")
