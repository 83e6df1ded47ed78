"""The old breakdown script's flags as a suite and overrides.

- `--backend_config FILE`: The `backend` section of a whole TransferQueue config becomes the one variant, `main`, and
  the other sections its `settings`, where they differ from the defaults. A setting that TransferQueue does not have is
  left out with a warning. With `auto_init: true`, or no such key, tqperf starts the Mooncake master itself.
  `gdr_buffer_size` in bytes becomes `gdr_staging_buffer_mb`.
- `--head_node_ip IP`: The Ray node of the writer and the master. tqperf joins the running cluster.
- `--worker_node_ip IP`: The reader's node; by default the head. With both flags, `localhost` and `127.0.0.1` in
  `metadata_server` and `master_server_address` become the head's address.
- `--device cpu|gpu|npu`: Where the payload lives.
- `--num_warmup N`, `--num_iters N`: Iterations per scale; with `--backend_config` the defaults are 1 and 3.
- `--scales A B…`: With `--backend_config` the default is `small`.
- `--output_dir DIR`: Also write `breakdown_results.csv`, `breakdown_raw_tqtiming.log` and `breakdown_chart.png` there.

The flags also work on top of a suite, except `--backend_config`, and `key=value` overrides win over them. The run is
stored like any other. A second variant's CSV and log carry its name, as in `breakdown_results_gdr.csv`.
"""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqperf.bench.settings import default_settings
from tqperf.cluster.sources import Source
from tqperf.errors import InputError
from tqperf.suites.load import load_suite, read_yaml
from tqperf.suites.schema import BACKENDS
from tqperf.tables.values import Labels
from tqperf.units import MIB

_SUITE = "legacy"
_VARIANT = "main"


@dataclass(frozen=True)
class OldFlags:
    backend_config: Path | None
    head_node_ip: str | None
    worker_node_ip: str | None
    device: str | None
    num_warmup: int | None
    num_iters: int | None
    scales: list[str] | None
    warnings: list[str] = field(default_factory=list)  # from `translate`

    def translate(self, suite: str | None, overrides: list[str]) -> tuple[str, list[str]]:
        """Explicit overrides come last, and so win."""
        if suite and self.backend_config:
            raise InputError(f"Give the suite '{suite}' or --backend_config, not both.")
        suite = suite or (_SUITE if self.backend_config else "quick")
        reader = self.worker_node_ip or self.head_node_ip
        settings: dict[str, Any] = {
            "warmup": self.num_warmup,
            "iterations": self.num_iters,
            "scales": self.scales,
            "writer_nodes": self.head_node_ip and [self.head_node_ip],
            "reader_nodes": reader and [reader],
        }
        if self.backend_config:
            settings[f"variants.{_VARIANT}"] = self._variant(self.backend_config)
        if self.device:
            settings |= {f"variants.{name}.device": self.device for name in load_suite(suite).variants}
        return suite, [f"{key}={json.dumps(value)}" for key, value in settings.items() if value is not None] + overrides

    def ray_address(self, given: str | None) -> str | None:
        """The old script joined the running cluster, which is the only place where a node can be named."""
        return given or os.environ.get("RAY_ADDRESS") or ("auto" if self.head_node_ip or self.worker_node_ip else None)

    def _variant(self, path: Path) -> dict[str, Any]:
        whole = read_yaml(path)
        section = whole.pop("backend", None)
        if not isinstance(section, dict):
            raise InputError(f"{path} is not a TransferQueue config: it has no `backend` section.")
        # A suite takes a backend's name in any case, so its section must be found in any case too.
        spelled = Labels(BACKENDS)
        backend = spelled(str(section.get("storage_backend", "SimpleStorage")))
        own: Any = next((each for name, each in section.items() if each and spelled(str(name)) == backend), {})
        if not isinstance(own, dict):
            raise InputError(f"In {path}, backend.{backend} must hold `key: value` pairs.")
        config = {key: value for key, value in own.items() if key not in ("zmq_info", "client_name")}
        if backend == "MooncakeStore":
            config = self._mooncake(config)
        return {"backend": backend, "config": config, "settings": self._changed(whole, default_settings(Source()), "")}

    def _changed(self, given: dict[str, Any], defaults: dict[str, Any], prefix: str) -> dict[str, Any]:
        """A whole config repeats TransferQueue's defaults, which as settings would start a new series."""
        changed = {}
        for key, value in given.items():
            if key not in defaults:
                self.warnings.append(f"TransferQueue has no setting '{prefix}{key}', so it is left out.")
            elif isinstance(defaults[key], dict) and isinstance(value, dict | None):
                if inner := self._changed(value or {}, defaults[key], f"{prefix}{key}."):
                    changed[key] = inner
            elif value != defaults[key] and key != "zmq_info":
                changed[key] = value
        return changed

    def _mooncake(self, config: dict[str, Any]) -> dict[str, Any]:
        # TransferQueue's defaults, which a config may rely on. tqperf then starts the master itself.
        config = {"auto_init": True, **config}
        if config["auto_init"] is False:
            config = {"metadata_server": "localhost:50050", "master_server_address": "localhost:50051", **config}
        if isinstance(config.get("gdr_buffer_size"), int):
            config["gdr_staging_buffer_mb"] = -(-config.pop("gdr_buffer_size") // MIB)
        if self.worker_node_ip and self.head_node_ip:
            for key in config.keys() & {"metadata_server", "master_server_address"}:
                config[key] = re.sub(r"\b(localhost|127\.0\.0\.1)\b", self.head_node_ip, str(config[key]))
        return config
