"""Prefect flows: the order of tasks, nothing else."""

import os

# Prefect reads these when it is imported. The first three keep it from reporting to its makers, and the last from
# sampling the host in the middle of a measurement.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS", "false")
