"""Serving the deployments from this process.

A schedule that fails preflight starts paused. The reason is printed, and stands in the deployment's description; mend
it and restart `serve`. Ctrl-C or SIGTERM cancels a run in progress. The history is in Prefect's database
(`~/.prefect`), with that of `tqperf run`. The server has no login, so reach it from elsewhere with `ssh -L
4200:127.0.0.1:4200 HOST`. Where small differences matter, keep the server off the measured hosts.

**What you change in the UI stays.** A start sets a time, a pause, a parameter or a description only if its own value
for it differs from that of the last start, which it keeps in the Prefect variable `tqperf-serve`. So a schedule that
you paused, edited, added or deleted stays so, and `serve` prints the schedules as they really are. Delete that variable
to have the next start set everything from its flags.

- The server that `serve` started dies, or gives no answer for two minutes: `serve` says so and starts it again. A run
  in progress goes on.
- A server of your own is away for some minutes: `serve` says so and exits 2, and a run in progress ends with it.
- `serve` is killed: Its run stops within seconds, and is stored as cancelled. If the server has died too, the next
  `serve` on that host ends the run there.
- A second `serve` starts on the same server: With the same settings it shares the runs, and may stop at any time. With
  others it is refused.
"""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx
from prefect import get_client
from prefect.runner import Runner
from prefect.settings import get_current_settings

import tqperf
from tqperf.bench import preflight
from tqperf.bench.follow import FOLLOW, FOLLOWS_NOTHING, followed, following
from tqperf.cluster.connection import resolve_address
from tqperf.errors import InputError, PreflightError
from tqperf.flows.hosting.deployments import POLL_S, Night, register, when
from tqperf.flows.hosting.server import prefect_server, server_with_ui
from tqperf.redaction import redact_text
from tqperf.results.store import Store
from tqperf.suites.load import load_suite
from tqperf.tasks.abandoned import SERVED_BY, end_orphans, process_name


def serve(
    nights: Mapping[str, Night],
    follow: str | None,
    results: str | None,
    ray_address: str | None,
    port: int,
    say: Callable[[str], None],
) -> None:
    """Block until Ctrl-C or SIGTERM. `nights` is by deployment name, and `say` gets the lines for the user."""
    store = Store(results)
    store.check_writable()
    # Runs inherit these. Unlike parameters they never reach Prefect's database, so a URI may hold keys.
    inherited = {"TQPERF_RESULTS": store.location.uri, "RAY_ADDRESS": ray_address, FOLLOW: follow}
    os.environ.update({name: value for name, value in inherited.items() if value})
    os.environ[SERVED_BY] = process_name(os.getpid())
    _keep_checkout_importable()
    ray_address = resolve_address(ray_address)
    nights = _examined(nights, ray_address)
    with ExitStack() as stack:
        if get_current_settings().api.url:
            stack.enter_context(prefect_server())
        else:
            say("Starting a Prefect server on loopback…")
            stack.enter_context(server_with_ui(port, say))
        settings = get_current_settings()
        os.environ["PREFECT_API_URL"] = str(settings.api.url)
        # One at a time: even a run that only waits for its turn would take CPU from the one that measures. Nothing is
        # paused at the end, since another `serve` may go on, and a user's own pause could not be told from ours.
        runner = Runner(name="tqperf", limit=1, query_seconds=POLL_S, pause_on_shutdown=False)
        try:
            with get_client(sync_client=True) as client:
                served = register(client, runner, nights, site=[store.location.label, ray_address])
            for name, deployment in served.items():
                say(f"  {name:<22} {when(deployment, night := nights.get(deployment.name))}")
                if night and any(schedule.active for schedule in deployment.schedules):
                    say(f"  {'':<22} {night.follows}")
            for name in end_orphans(store):
                say(f"The last `tqperf serve` died during the run '{name}', which is now marked as ended.")
            say(f"Results: {store.location.label}\nUI: {settings.ui_url}\nIn another shell:")
            say(f"  export PREFECT_API_URL={settings.api.url}\n  prefect deployment run tq-breakdown/quick --watch")
            say("Serving until Ctrl-C.")
            # On its own, the runner would kill a run at Ctrl-C, and leave it running in Prefect.
            signal.signal(signal.SIGINT, runner.handle_sigterm)
            asyncio.run(runner.start())
        except* (httpx.HTTPError, RuntimeError) as group:
            raise PreflightError(
                f"The Prefect server at {settings.api.url} does not answer, or refuses: {_first(group)!r}. "
                "No night runs until `tqperf serve` is started again."
            ) from group


def _keep_checkout_importable() -> None:
    """Runs search the working folder first, where any folder named `tqperf` would hide an editable install."""
    checkout = Path(tqperf.__file__).parents[1]
    if (checkout / "pyproject.toml").is_file():
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(checkout))))


def _examined(nights: Mapping[str, Night], ray_address: str | None) -> dict[str, Night]:
    suites = {}
    for name, night in nights.items():
        suites[name] = following(written := load_suite(night.suite))
        if os.environ.get(FOLLOW) and night.schedule and suites[name] == written:
            raise InputError(
                f"The suite '{written.name}' cannot follow {os.environ[FOLLOW]}. That takes `check: true`, and a "
                "variant without a `transferqueue` of its own."
            )
    site = preflight.visit(list(suites.values()), ray_address)
    examined = {}
    for name, night in nights.items():
        problems = preflight.describe(preflight.examine(suites[name], site)[1])
        sources = " and ".join(followed(suites[name]))
        examined[name] = replace(
            night,
            # The absolute path tells a reader of the UI which file it is.
            suite=os.path.abspath(night.suite) if Path(night.suite).is_file() else night.suite,
            obstacle=redact_text(" ".join(problems)) or None,
            follows=redact_text(f"Follows {sources}") if sources else FOLLOWS_NOTHING,
        )
    return examined


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
