"""Hosts of a test's own: network namespaces joined by veth pairs, with no route to anywhere else."""

import contextlib
import ctypes
import os
import secrets
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from support.programs import need_program, unavailable

# From the block that is reserved for benchmarks. Each pair is a link of its own.
FIRST, SECOND = "198.18.0.1", "198.18.0.2"
FIRST_PUBLIC, SECOND_PUBLIC = "198.19.0.1", "198.19.0.2"
_CLONE_NEWNET = 0x40000000


class Listener(NamedTuple):
    address: str  # as `ss` shows it, such as 0.0.0.0%lo
    port: int
    program: str

    @property
    def on_loopback(self):
        return self.address.startswith(("127.", "[::1]", "[::ffff:127.")) or self.address.endswith("%lo")


class Host:
    def __init__(self):
        self.name = f"tqperf-{secrets.token_hex(3)}"
        self.prefix = [need_program("ip"), "netns", "exec", self.name]

    def ip(self, *arguments):
        subprocess.run(["ip", "-n", self.name, *arguments], check=True)

    def call(self, function, *arguments):
        """In a thread that has moved to this host. The sockets that it makes stay there."""

        def moved():
            with open(f"/run/netns/{self.name}") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(moved).result()

    def reaches(self, address, port):
        try:
            self.call(socket.create_connection, (address, port), 0.3).close()
        except OSError:
            return False
        return True

    def listeners(self):
        lines = subprocess.check_output([*self.prefix, need_program("ss"), "-Hltnp"], text=True).splitlines()
        rows = [(line.split()[3].rpartition(":"), line.partition('(("')[2].partition('"')[0]) for line in lines]
        return {Listener(address, int(port), program) for (address, _, port), program in rows}

    def watch(self, process, seconds):
        """Yields the listeners that have been there for a second and are new, until the process ends."""
        since, told, end = {}, set(), time.monotonic() + seconds
        while process.poll() is None:
            assert time.monotonic() < end
            now = time.monotonic()
            since = {listener: since.get(listener, now) for listener in self.listeners()}
            lasting = {listener for listener, first in since.items() if now - first > 1}
            yield from lasting - told
            told |= lasting
            time.sleep(0.3)


@contextlib.contextmanager
def two_hosts():
    """The public link is each host's first interface."""
    if os.geteuid():
        unavailable("making network namespaces needs root")
    hosts = first, second = Host(), Host()
    with contextlib.ExitStack() as stack:
        for host in hosts:
            subprocess.run(["ip", "netns", "add", host.name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.name])
            host.ip("link", "set", "lo", "up")
        for link, addresses in {"public": (FIRST_PUBLIC, SECOND_PUBLIC), "private": (FIRST, SECOND)}.items():
            first.ip("link", "add", "name", link, "type", "veth", "peer", "name", link, "netns", second.name)
            for host, address in zip(hosts, addresses, strict=True):
                host.ip("address", "add", f"{address}/30", "dev", link)
                host.ip("link", "set", "dev", link, "up")
        yield hosts
