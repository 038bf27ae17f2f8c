# foureyes on PostgreSQL, publishing to Kafka. See docs/operating.md.
name: foureyes

services:
  server:
    build: ..
    command: [serve, --workers, "2"]
    environment:
      FOUREYES_DATABASE_URL: postgresql://foureyes_server@postgres/foureyes
      PGPASSWORD: ${SERVER_PASSWORD:?choose a password for the servers' role}
      FOUREYES_KAFKA_BROKERS: kafka:9092
      FOUREYES_PUBLIC_URL: ${FOUREYES_PUBLIC_URL:-http://127.0.0.1:8000}
      FOUREYES_METRICS_TOKEN: ${FOUREYES_METRICS_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["home:/var/lib/foureyes"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      kafka: {condition: service_started}
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

  migrate:
    build: ..
    command: [migrate, --grant, foureyes_server]
    environment:
      FOUREYES_DATABASE_URL: postgresql://foureyes@postgres/foureyes
      PGPASSWORD: ${OWNER_PASSWORD:?choose a password for the database's owner}
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck: {disable: true}

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: foureyes
      POSTGRES_PASSWORD: ${OWNER_PASSWORD:?choose a password for the database's owner}
      SERVER_PASSWORD: ${SERVER_PASSWORD:?choose a password for the servers' role}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./server-role.sql:/docker-entrypoint-initdb.d/server-role.sql:ro
    healthcheck:
      # Over TCP, which the image keeps closed until its set-up is done.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, foureyes]
      interval: 2s
      retries: 30
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped

volumes:
  home:
  postgres:
  kafka:
