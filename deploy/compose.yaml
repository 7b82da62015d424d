# A scheduler, workers and a job on one Docker host. No port is published. In this folder:
#
#   ./make-tls.sh tls.yaml
#   export DATA=/path/to/pictures RUNS=/path/to/runs OWNER="$(id -u):$(id -g)"
#   docker compose run --rm job
name: distrep

x-dask: &dask
  image: distrep
  build: {context: .., dockerfile: deploy/Dockerfile}
  user: ${OWNER:?set OWNER to the uid:gid that owns tls.yaml and RUNS}
  init: true
  environment:
    DASK_CONFIG: /run/secrets/tls.yaml
    # Passed on from your shell, if they are set there.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_ENDPOINT_URL:
  secrets: [tls.yaml]
  volumes:
    - ${DATA:?set DATA to the folder of class folders}:/data:ro
    - ${RUNS:?set RUNS to a folder for the results}:/runs

services:
  scheduler:
    <<: *dask
    command: >
      dask scheduler --protocol tls --host scheduler --port 8786
      --no-dashboard --dashboard-address 127.0.0.1:0
    restart: on-failure
  worker:
    <<: *dask
    command: >
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 2GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy: {replicas: "${WORKERS:-2}"}
    restart: unless-stopped
  job:
    <<: *dask
    command: distrep run /data --store /runs/first --scheduler tls://scheduler:8786
    depends_on: [worker]

secrets:
  tls.yaml: {file: tls.yaml}
