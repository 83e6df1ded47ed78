import os
import socket

import pytest
from support.network import FIRST, FIRST_PUBLIC, two_hosts

from tqperf.cluster.listeners import confine

pytestmark = pytest.mark.system
SIX, SIX_PUBLIC = "fd00:18::1", "fd00:19::1"
ADDRESSES = (FIRST, FIRST_PUBLIC, SIX, SIX_PUBLIC)


@pytest.fixture(scope="module")
def hosts():
    with two_hosts() as hosts:
        for number, host in enumerate(hosts, 1):
            for link, network in {"private": "fd00:18::", "public": "fd00:19::"}.items():
                host.ip("address", "add", f"{network}{number}/64", "dev", link, "nodad")
        yield hosts


@pytest.mark.parametrize("allowed", [["127.0.0.1"], [FIRST], [SIX], ["127.0.0.1", SIX_PUBLIC, FIRST], ADDRESSES])
def test_a_confined_listener_is_reached_only_at_the_addresses_given(hosts, allowed):
    own, other = hosts
    with own.call(lambda: socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)) as listener:
        port = listener.getsockname()[1]
        assert all(any(other.reaches(address, port) for _ in range(10)) for address in ADDRESSES)
        confine(os.getpid(), [listener.fileno()], allowed)
        assert {address for address in ADDRESSES if other.reaches(address, port)} == set(allowed) - {"127.0.0.1"}
        assert all(own.reaches(address, port) for address in allowed)
