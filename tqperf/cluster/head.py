"""The process that holds an embedded Ray. It writes the address to a file, then waits to be ended."""

import json
import signal
import sys
from functools import partialmethod
from pathlib import Path
from typing import Any


def serve(cpus: int, resources: dict[str, float]) -> None:
    import ray

    parameters: Any = ray._private.parameter.RayParams
    setup = str(Path(__file__).with_name("setup_worker.py"))
    parameters.__init__ = partialmethod(parameters.__init__, setup_worker_path=setup)
    scratch = Path.cwd()
    # With this file in its home folder, Ray does not ask cloud metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    context = ray.init(
        address="local",
        num_cpus=cpus,
        num_gpus=resources.pop("GPU", None),  # type: ignore[arg-type]
        resources=resources,
        include_dashboard=False,
        log_to_driver=False,
        _temp_dir=str(scratch / "ray"),  # Ray opens its folder to every user, so it lies inside a private one
    )
    draft = scratch / "address.tmp"
    draft.write_text(context["gcs_address"])  # type: ignore[index]
    draft.rename(scratch / "address")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while True:
        signal.pause()


if __name__ == "__main__":
    serve(int(sys.argv[1]), json.loads(sys.argv[2]))
