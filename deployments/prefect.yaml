# The deployments, for `tqperf serve` and for a process work pool. See docs/nightly.md.
#
#   prefect work-pool create tqperf --type process
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#   TQPERF_RESULTS=s3://BUCKET TQPERF_FOLLOW=git+URL@main prefect worker start --pool tqperf --limit 1
#
# The worker runs the tqperf that is installed beside it, so nothing is built, pushed or pulled. The store and the Ray
# cluster are the worker's TQPERF_RESULTS and RAY_ADDRESS, unless a run's parameters say otherwise. `serve` takes the times
# from its flags.
#
# A worker starts each run in a folder that it then deletes. So there a relative store, the default included, counts from
# TQPERF_HOME, and a suite, a trace or a followed folder needs an absolute path. `prefect deploy` applies this file again:
# it resets the times and parameters, and leaves `nightly` paused if you paused it.
name: tqperf
build: []
push: []
pull: []

definitions:
  pool: &pool
    name: tqperf
    job_variables:
      # No reports to Prefect's makers, and no sampling of the host in the middle of a measurement.
      env: {DO_NOT_TRACK: "1", PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"}

deployments:
  - name: quick
    entrypoint: tqperf.flows.breakdown:breakdown
    description: Both CPU backends at two scales, in a few minutes.
    parameters: {suite: quick}
    work_pool: *pool

  - name: nightly
    entrypoint: tqperf.flows.breakdown:breakdown
    description: |
      Five rounds of the CPU backends, then a check of the history.

      Follows the branch or folder in the worker's `TQPERF_FOLLOW`. Without that it follows nothing, and tries no new commit.
    parameters: {suite: nightly}
    work_pool: *pool
    schedules:
      # Without `active`, deploying again leaves a pause that was set in the UI.
      - {slug: nightly, cron: "0 2 * * *", timezone: UTC}

  - name: baseline
    entrypoint: tqperf.flows.breakdown:breakdown
    description: GPU data over RDMA, by way of the host.
    parameters: {suite: baseline}
    work_pool: *pool

  - name: gdr
    entrypoint: tqperf.flows.breakdown:breakdown
    description: |
      The host path against GPUDirect RDMA, then a check of the history.

      Follows the branch or folder in the worker's `TQPERF_FOLLOW`. Without that it follows nothing, and tries no new commit.
    parameters: {suite: gdr}
    work_pool: *pool
    schedules:
      # Paused, since it needs GPUs and RDMA adapters. Make it active once `tqperf doctor gdr` passes on the worker.
      - {slug: nightly, cron: "0 4 * * *", timezone: UTC, active: false}

  - name: review
    entrypoint: tqperf.flows.breakdown:breakdown
    description: Is the version `new` slower than `base`, and where?
    parameters: {suite: review, base: installed}
    work_pool: *pool

  - name: soak
    entrypoint: tqperf.flows.breakdown:breakdown
    description: What grows over a long job? Memory, descriptors, threads and each call's time.
    parameters: {suite: soak}
    work_pool: *pool

  - name: capacity
    entrypoint: tqperf.flows.breakdown:breakdown
    description: How many workers can one TransferQueue serve, and which server gives out first?
    parameters: {suite: capacity}
    work_pool: *pool

  - name: replay
    entrypoint: tqperf.flows.replay:replay
    description: Drive TransferQueue with a load trace.
    work_pool: *pool
