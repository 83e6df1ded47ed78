# One image for the Prefect server, the worker and Ray's nodes, so that their versions match.
#
#   CPU: docker build -f infra/Dockerfile -t tqperf .
#   GPU: docker build -f infra/Dockerfile -t tqperf:cuda \
#          --build-arg EXTRAS=mooncake-cuda13 --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu130 .
FROM python:3.12-slim-bookworm

# git installs a TransferQueue under test, ibverbs-providers holds the RDMA drivers, and health checks call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git ibverbs-providers libcurl4 libibverbs1 libnuma1 wget \
    && rm -rf /var/lib/apt/lists/*

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" torch==2.13.0

ARG EXTRAS=mooncake
COPY . /opt/tqperf/
# The constraints pin every version. KubeRay's probes also need the agent in ray[default].
# hadolint ignore=DL3013
RUN pip install --no-cache-dir -c /opt/tqperf/constraints.txt "/opt/tqperf[$EXTRAS]" "ray[default]" \
    && useradd --create-home --uid 1000 tqperf

USER 1000
WORKDIR /home/tqperf
# NVIDIA's container runtime mounts libcuda for `compute` and nvidia-smi for `utility`. GKE's device plugin puts both in
# /usr/local/nvidia instead.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin
ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false \
    RAY_USAGE_STATS_ENABLED=0
CMD ["prefect", "worker", "start", "--pool", "tqperf", "--limit", "1"]
