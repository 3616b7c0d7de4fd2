# Untried: no container engine has run this.
# A relay, its Synapse and PostgreSQL, published on loopback. docs/deploying.md has the first run.
name: agora

services:
  relay:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    command: [serve]
    environment:
      AGORA_CONFIG: /etc/agora/agora.toml
      AGORA_RELAY_DOMAIN: ${SERVER_NAME:?set SERVER_NAME in .env}
    volumes:
      - ./agora.toml:/etc/agora/agora.toml:ro
      - relay:/var/lib/agora
    ports: ["127.0.0.1:47991:47991"]
    depends_on:
      synapse: { condition: service_healthy }
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  synapse:
    image: matrixdotorg/synapse:latest
    command: [run, --config-path, /data/homeserver.yaml, --config-path, /etc/synapse.yaml]
    environment:
      SYNAPSE_SERVER_NAME: ${SERVER_NAME:?set SERVER_NAME in .env}
      SYNAPSE_REPORT_STATS: "no"
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - ./synapse.yaml:/etc/synapse.yaml:ro
      - synapse:/data
    ports: ["127.0.0.1:8008:8008"]
    depends_on:
      postgres: { condition: service_healthy }
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: synapse
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      # Synapse refuses a database with any other collation.
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=synapse]
      interval: 5s
      retries: 24
    restart: unless-stopped

volumes:
  relay:
  synapse:
  postgres:
