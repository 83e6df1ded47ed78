"""A scenario from outside tqperf, with an operation and a stage that no table lists."""

import time

from tqperf.probe.recorder import span


def play(iteration):
    iteration.operations += iteration.session.time("The poll", iteration.session.readers, "poll")


def client(setup):
    from tqperf.bench.client import Client

    class Poller(Client):
        def poll(self, start_at):
            def call():
                with span("back_off", "sleep"):
                    time.sleep(0.02)
                self.backend.keys("nothing")

            return self.timed("poll", call, 0, start_at)[0]

    return Poller(setup)
