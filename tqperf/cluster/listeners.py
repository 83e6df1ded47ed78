"""Confines sockets that listen on every interface, where their program offers no other address to bind.

- Ray. On an embedded Ray: Loopback, with a token whatever `RAY_AUTH_MODE` says, and a folder that other users cannot
  enter. On a cluster: As you started it.
- TransferQueue, Mooncake, Yuanrong. On an embedded Ray: Loopback. On a cluster: The node's address in Ray, which
  Mooncake also announces. `local_hostname` and `MC_TCP_BIND_ADDRESS` add theirs.
- NIXL. On an embedded Ray: Loopback and the RDMA ports. On a cluster: The node's interface and the RDMA ports, unless
  `UCX_NET_DEVICES` is set.

Only Ray asks for a token, and **TransferQueue unpickles what arrives**. So whoever can reach those addresses during a
run can run code as you. That includes the host's other users, unless tqperf has a container or a network namespace of
its own.

Mooncake's clients, with the port for their counters, and its metadata server can only bind every interface, so tqperf
confines their sockets a moment after they open. `ss -ltn` then shows `0.0.0.0%lo`. On a cluster it still shows
`0.0.0.0`, and a filter on the socket drops what is sent to any other address. For the metadata server this takes
`pidfd_getfd`, which Docker denies without `--cap-add SYS_PTRACE`. Mooncake's Python server then runs in its place, and
a warning says that `register` is slower. `P2PHANDSHAKE` needs neither.

Nothing that tqperf starts sends telemetry: the embedded Ray has a private home folder that keeps it from asking cloud
metadata addresses, and Prefect's analytics are off.
"""

import contextlib
import ctypes
import os
import socket
import struct
from collections.abc import Collection, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address

import psutil

_PIDFD_GETFD = 438  # the same on every architecture
_SO_ATTACH_FILTER = 26
# Classic BPF. Loads from this offset on read the packet's IP header.
_LOAD_BYTE, _LOAD_WORD, _SHIFT_RIGHT, _JUMP_IF_EQUAL, _RETURN = 0x30, 0x20, 0x74, 0x15, 0x06
_IP_HEADER = 2**32 - 0x100000
_DESTINATION = {4: 16, 6: 24}


def open_listeners(pid: int) -> set[int]:
    """The descriptors with which that process listens on the wildcard address."""
    return {
        each.fd
        for each in psutil.Process(pid).net_connections("tcp")
        if each.status == psutil.CONN_LISTEN and ip_address(each.laddr.ip).is_unspecified
    }


def confine(pid: int, descriptors: Collection[int], hosts: Collection[str]) -> None:
    """From now on these listeners accept only connections to `hosts`, as if they had been bound there.

    Raises OSError where the kernel or a container's seccomp profile denies access to another process's sockets.
    """
    addresses = set(_resolved(hosts))
    for descriptor in descriptors:
        with socket.socket(fileno=_duplicate(pid, descriptor)) as listener:
            if all(address.is_loopback for address in addresses):
                with contextlib.suppress(PermissionError):  # before Linux 5.7 this needs a privilege
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                    continue
            # Not by device: on a node with several adapters, packets for one address may arrive on any of them.
            _drop_other_destinations(listener, addresses)


def _resolved(hosts: Collection[str]) -> Iterator[IPv4Address | IPv6Address]:
    for host in hosts:
        with contextlib.suppress(socket.gaierror):  # nobody could connect to that name
            yield from (ip_address(found[4][0]) for found in socket.getaddrinfo(host, None))


def _duplicate(pid: int, descriptor: int) -> int:
    if pid == os.getpid():
        return os.dup(descriptor)
    with open(os.pidfd_open(pid), "rb") as process:
        copy: int = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_GETFD, process.fileno(), descriptor, 0)
    if copy < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return copy


def _drop_other_destinations(listener: socket.socket, addresses: Collection[IPv4Address | IPv6Address]) -> None:
    program = []
    for address in addresses:
        # Built from its end, since a comparison that fails jumps over the rest, to the next address.
        block = [(_RETURN, 0, 0, 2**32 - 1)]
        for index, (word,) in enumerate(struct.iter_unpack("!I", address.packed)):
            at = _IP_HEADER + _DESTINATION[address.version] + 4 * index
            block = [(_LOAD_WORD, 0, 0, at), (_JUMP_IF_EQUAL, 0, len(block), word), *block]
        version = [(_LOAD_BYTE, 0, 0, _IP_HEADER), (_SHIFT_RIGHT, 0, 0, 4)]
        program += [*version, (_JUMP_IF_EQUAL, 0, len(block), address.version), *block]
    program.append((_RETURN, 0, 0, 0))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))
