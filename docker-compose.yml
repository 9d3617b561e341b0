# The same services as `ontick up`, in containers: see docs/guides/local-stack.md.
#   POSTGRES_PASSWORD=… docker compose up --build
name: ontick

x-ontick: &ontick
  build: .
  init: true
  restart: unless-stopped
  # The notifier takes up to 20 s to finish what it is sending, and Compose would wait only 10.
  stop_grace_period: 1m
  environment:
    ONTICK_KAFKA: kafka:19092
    ONTICK_DATABASE_URL: postgresql://ontick:${POSTGRES_PASSWORD:-ontick}@postgres:5432/ontick
  volumes:
    - data:/data
  depends_on:
    kafka:
      condition: service_healthy
    postgres:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9420/readyz")
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.1
    stop_grace_period: 1m
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # With one node, only the disk can keep what was acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 2
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 2
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  postgres:
    image: postgres:17
    stop_grace_period: 1m
    restart: unless-stopped
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=2GB, -c, max_connections=200]
    shm_size: 256mb
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    environment:
      POSTGRES_USER: ontick
      POSTGRES_DB: ontick
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-ontick}
    healthcheck:
      # Over TCP, because the image's set-up runs a server on the socket alone for a while.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ontick]
      interval: 5s
      start_period: 30s

  scheduler:
    <<: *ontick
    command: [serve, scheduler, --health-port=9420]

  projector:
    <<: *ontick
    command: [serve, projector, --health-port=9420]

  notifier:
    <<: *ontick
    command: [serve, notifier, --health-port=9420]

  provisioner:
    <<: *ontick
    command: [serve, provisioner, --health-port=9420]

  web:
    <<: *ontick
    command: [serve, web, --host=0.0.0.0, --port=8420, --health-port=9420]
    ports:
      - 127.0.0.1:8420:8420

  worker:
    <<: *ontick
    command: [worker, --health-port=9420]
    # A fixed name makes Compose refuse `--scale worker=3`, because workers cannot share a DuckDB
    # file. Delete this line once every connection in ontick.toml is PostgreSQL.
    container_name: ${COMPOSE_PROJECT_NAME:-ontick}-only-one-worker-for-duckdb
    # On SIGTERM a worker finishes the runs that it has.
    stop_grace_period: 5m

volumes:
  kafka:
  postgres:
  data:
