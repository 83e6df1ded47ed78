"""What every scenario's client can do. It runs inside a Ray actor, where all timing and verification happen."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray

from tqperf.bench import ceilings
from tqperf.bench.actor import ClientSetup, Liveness, Opened
from tqperf.bench.backends import BY_NAME
from tqperf.bench.backends.base import Config, Process, describe_process
from tqperf.bench.backends.private import confine_names, namespace_of
from tqperf.bench.devices import Device
from tqperf.cluster.fork_server import FORKED
from tqperf.probe.install import Probes
from tqperf.probe.operation import Instrument, Operation
from tqperf.probe.recorder import Recorder, span
from tqperf.probe.server_log import Collections
from tqperf.probe.transfers import Readings
from tqperf.probe.usage import Counters, Meter, Neighbours, trim_heap
from tqperf.results.rows import Ceiling


class Client:
    def __init__(self, setup: ClientSetup) -> None:
        self.setup = setup
        self.address = ray.util.get_node_ip_address()
        self.device = Device(setup.device)
        confine_names(namespace_of(setup.token))  # before TransferQueue is imported
        self.backend = BY_NAME[setup.backend](self.address, setup.startup_deadline_s)
        self.recorder = Recorder()
        self._probes = Probes(self.recorder, setup.backend) if setup.probes and self.backend.tq else None
        self.instruments: list[Instrument] = []  # around the recorder, which holds the timer
        self._counters = self.backend.client_counters() if setup.probes else None
        self.splits_each_call = True  # or all calls between two readings as one group
        self._host_copy: Any = None

    def host(self, config: Config, first: bool) -> Config:
        return self.backend.host(config, first)

    def open(self, config: Config, first: bool) -> Opened:
        self.backend.open(config, self.setup.token, first)
        return Opened(
            describe_process(self.backend.uses_transferqueue),
            self.backend.observed_path(),
            {name: value for name, value in os.environ.items() if name.startswith(("MC_", "TQ_"))},
            self._probes.warnings if self._probes else [],
            FORKED in os.environ,
        )

    def started(self) -> tuple[dict[str, Process], dict[str, dict[str, str]]]:
        """The processes that this client brought up, and the names of those that are Ray actors."""
        return self.backend.processes(), self.backend.actors()

    def watch(self, name: str, pids: Mapping[str, int]) -> None:
        """`name` is this client's, and `pids` are the session's processes on its node."""
        self._name = name
        self.instruments += [Meter(self.address), Neighbours(pids), *([Collections(name)] if self.setup.probes else [])]

    def count_at_master(self, wanted: bool) -> None:
        """Asking the master would disturb a timed call."""
        others = [each for each in self.instruments if not isinstance(each, Counters)]
        self.instruments = [Counters(self.backend.master_counts), *others] if wanted else others

    def trim(self) -> None:
        if self.setup.trims_heap:
            trim_heap(self)

    def read_counters(self) -> None:
        if self._counters:
            self._counters.read()

    def take_readings(self) -> Readings:
        return self._counters.take() if self._counters else Readings()

    def ask(self, questions: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
        """The answers of this client and of TransferQueue's actors, by name."""
        theirs = {name: question for name, question in questions.items() if name != self._name}
        answers = self.backend.ask_each(theirs, self.backend.actors()) if theirs else {}
        return answers | {name: question(self) for name, question in questions.items() if name == self._name}

    def liveness(self) -> Liveness:
        operation = self.recorder.open
        stages = operation.open_stages() if operation and self.setup.probes else []
        return Liveness(stages, [server.name for server in self.backend.servers if not server.alive])

    def close(self) -> None:
        try:
            self.backend.close()
        finally:
            for server in self.backend.servers:
                server.stop()
                print(f"--- {server.name} ---\n{server.output()}")

    def timed(
        self, kind: str, call: Callable[[], Any], size: int, start_at: float | None = None
    ) -> tuple[Operation, Any]:
        """Make one call under the instruments, at the Unix time `start_at` if given, and return its result too."""
        if self._counters and self.splits_each_call:
            self._counters.begin(kind)
        _sleep_until(start_at, early_s=0.005)
        self.device.synchronize()
        for instrument in self.instruments:
            instrument.start(kind)
        _sleep_until(start_at)
        self.recorder.start(kind)
        try:
            result = call()
            self.device.synchronize()
        finally:
            self.recorder.stop()
            for instrument in reversed(self.instruments):
                instrument.stop()
            seen = {key: value for each in (self.recorder, *self.instruments) for key, value in each.drain().items()}
            self._host_copy = None
        return Operation(**seen, bytes=size), result

    def fetch(self, keys: Sequence[str], partition: str) -> Any:
        """A GET that ends where the data is wanted, which the host path leaves to its caller."""
        data = self.backend.get(keys, partition)
        if not self.device.is_accelerator or self.device.holds(data):
            return data
        self._host_copy = data  # like the result of any GET, it is freed once the timer has stopped
        with span("h2d", "copy to the device"):
            data = self.device.move(data)
            self.device.synchronize()
        return data

    def copy_ceilings(self) -> tuple[Ceiling, ...]:
        return (ceilings.memory_copy(self.address), *ceilings.pinned_copies(self.device, self.address))

    def listen_for_stream(self) -> int:
        return ceilings.StreamSink(self.address).port

    def send_stream(self, address: str, port: int) -> Ceiling:
        return ceilings.tcp_stream(self.address, address, port)


def _sleep_until(moment: float | None, early_s: float = 0) -> None:
    if moment is not None:
        time.sleep(max(0.0, moment - early_s - time.time()))
