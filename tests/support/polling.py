"""A scenario from outside tqperf, with an operation and a stage that no table lists."""

import time

from tqperf.bench.iterated import Iterated
from tqperf.bench.scenario import JobStep
from tqperf.probe.recorder import span


class Polling(Iterated):
    client_class = "support.polling:client"

    def steps(self, lap):
        yield JobStep("poll", lambda: lap.session.time("The poll", lap.session.readers, "poll"))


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
