# Hangar, and with `--profile monitoring` Prometheus and Grafana. Variables for Hangar go in .env, beside this file.
name: hangar

x-restricted: &restricted
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  hangar:
    <<: *restricted
    image: hangar
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file:
      - path: .env
        required: false
    environment: [COPILOT_GITHUB_TOKEN]
    ports: ["127.0.0.1:7420:7420"]
    volumes:
      - state:/var/lib/hangar
      - ./config:/etc/hangar:ro
    # `limits.shutdownGraceSeconds`, and 40 more to store what is left.
    stop_grace_period: 65s

  # Makes Prometheus a token that can read the metrics and nothing else, once.
  metrics-token:
    <<: *restricted
    profiles: [monitoring]
    image: hangar
    pull_policy: never
    restart: "no"
    depends_on:
      hangar: { condition: service_healthy }
    # With Hangar's network, environment and state, `hangar users` finds the server and the owner's token.
    network_mode: service:hangar
    env_file:
      - path: .env
        required: false
    volumes:
      - state:/var/lib/hangar
      - metrics-token:/run/metrics
    healthcheck: { disable: true }
    entrypoint:
      - sh
      - -c
      - test -s /run/metrics/token || { hangar users add prometheus --role monitor || hangar users token prometheus; } >/run/metrics/token

  prometheus:
    <<: *restricted
    profiles: [monitoring]
    image: docker.io/prom/prometheus:v3.5.0
    depends_on:
      metrics-token: { condition: service_completed_successfully }
    networks: [default, monitoring]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring:/etc/prometheus:ro
      - metrics-token:/run/metrics:ro
      - prometheus:/prometheus

  grafana:
    <<: *restricted
    profiles: [monitoring]
    image: docker.io/grafana/grafana:12.1.0
    depends_on: [prometheus]
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]
    # Anyone on this machine may look, and nobody can sign in: the default password opens nothing.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hangar.json
    volumes:
      - ./monitoring/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/hangar.yaml:ro
      - ./monitoring/grafana/provider.yaml:/etc/grafana/provisioning/dashboards/hangar.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/hangar.json:ro
      - grafana:/var/lib/grafana

networks:
  monitoring:

volumes:
  state:
  metrics-token:
  prometheus:
  grafana:
