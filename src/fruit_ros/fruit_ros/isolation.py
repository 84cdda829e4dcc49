"""Keeps the demo and the tests on loopback and apart from any real robot."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from fruit_core.errors import InputError

# Robots mostly use the lowest ids, and the ports of ids over 101 clash with Linux's ephemeral ones.
_DOMAINS = range(60, 101)


@contextmanager
def isolated() -> Iterator[None]:
    """Give this process, and those it goes on to start, a ROS domain that no other such process has."""
    with socket.socket(socket.AF_UNIX) as lock:
        domain = next((str(number) for number in _DOMAINS if _claim(lock, str(number))), None)
        if domain is None:
            raise InputError(f"all {len(_DOMAINS)} private ROS domains are in use")
        os.environ.pop("ROS_STATIC_PEERS", None)
        os.environ.update(ROS_DOMAIN_ID=domain, ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", GZ_IP="127.0.0.1")
        yield


def _claim(lock: socket.socket, domain: str) -> bool:
    if domain == os.environ.get("ROS_DOMAIN_ID"):
        return False
    try:
        # A name in the abstract namespace is freed when its holder ends, however it ends.
        lock.bind(f"\0fruitpose-domain-{domain}")
    except OSError:
        return False
    return True
