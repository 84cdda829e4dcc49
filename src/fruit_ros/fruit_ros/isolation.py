"""Keeps the demo and the tests on loopback and apart from any real robot."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from domain_coordinator import domain_id

# Robots mostly use the lowest ids, and ports of ids over 101 clash with Linux's ephemeral ones.
_DOMAINS = range(60, 101)


@contextmanager
def isolated() -> Iterator[None]:
    """Give this process, and those it goes on to start, a ROS domain that no other such process has."""
    users = os.environ.get("ROS_DOMAIN_ID")
    candidates = cycle(domain for domain in _DOMAINS if str(domain) != users)
    with domain_id(candidates.__next__) as domain:
        os.environ.pop("ROS_STATIC_PEERS", None)
        os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", GZ_IP="127.0.0.1")
        yield
