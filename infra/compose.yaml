# A Prefect server on PostgreSQL, an S3 store and a worker. See docs/nightly.md.
#
#   (umask 077; for name in POSTGRES_PASSWORD S3_SECRET_KEY; do echo "$name=$(openssl rand -hex 24)"; done > infra/.env)
#   docker compose -f infra/compose.yaml up --build --detach
#
# The UI is at http://127.0.0.1:4200, and the bucket s3://tqperf at http://127.0.0.1:9000 with the access key tqperf.
# infra/.env may also set TQPERF_FOLLOW, and SEAWEEDFS_IMAGE for another build of the S3 server. After a change to
# deployments/prefect.yaml, run the following. What you change in the UI stays until that file or tqperf's version does.
#
#   docker compose -f infra/compose.yaml run --rm setup
name: tqperf

x-tqperf: &tqperf
  build: {context: .., dockerfile: infra/Dockerfile}
  init: true

x-client-environment: &client-environment
  PREFECT_API_URL: http://prefect:4200/api
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: tqperf
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Put S3_SECRET_KEY in infra/.env}
  AWS_EC2_METADATA_DISABLED: "true"
  TQPERF_RESULTS: s3://tqperf

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in infra/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 24

  s3:
    image: ${SEAWEEDFS_IMAGE:-chrislusf/seaweedfs:4.18}
    restart: unless-stopped
    # The master, the volume server and the filer have no authentication, so they stay on the container's loopback.
    command:
      - server
      - -ip=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=9000
      - -s3.port.iceberg=0
    environment:
      # Without keys, it would let anybody in.
      AWS_ACCESS_KEY_ID: tqperf
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Put S3_SECRET_KEY in infra/.env}
      # A bucket takes one volume file at a time, not seven, and so fits a small disk.
      WEED_MASTER_VOLUME_GROWTH_COPY_1: "1"
    ports: ["127.0.0.1:9000:9000"]
    volumes: [seaweedfs:/data]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/healthz"]
      interval: 5s
      retries: 24

  prefect:
    <<: *tqperf
    restart: unless-stopped
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in infra/.env}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      # With leases in memory, a restart during a run would leave the measuring slot taken for good.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: [prefect:/home/tqperf]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:4200/api/health"]
      interval: 10s
      start_period: 2m

  # Makes the bucket, the work pool and the deployments, then ends.
  setup:
    <<: *tqperf
    command:
      - sh
      - -ec
      - |
        python -c 'from pyarrow import fs; fs.FileSystem.from_uri("s3://tqperf?allow_bucket_creation=true")[0].create_dir("tqperf")'
        # Every `up` runs this, and deploying resets the times and parameters that were changed in the UI.
        now=$$( (tqperf --version; cat /deployments/prefect.yaml) | sha256sum | cut -c 1-16)
        prefect variable get tqperf-deployed 2>&1 | grep -q "sha-$$now" && exit
        prefect --no-prompt work-pool create tqperf --type process --overwrite
        prefect --no-prompt deploy --all --prefect-file /deployments/prefect.yaml
        prefect variable set tqperf-deployed "sha-$$now" --overwrite
    environment: *client-environment
    volumes: [../deployments:/deployments:ro]
    depends_on:
      prefect: {condition: service_healthy}
      s3: {condition: service_healthy}

  worker:
    <<: *tqperf
    restart: unless-stopped
    environment:
      <<: *client-environment
      TQPERF_FOLLOW: ${TQPERF_FOLLOW:-}
    shm_size: 4gb
    stop_grace_period: 1m
    # Holds the spool and the TransferQueue versions under test.
    volumes: [worker:/home/tqperf]
    depends_on:
      setup: {condition: service_completed_successfully}

volumes:
  postgres:
  prefect:
  seaweedfs:
  worker:
