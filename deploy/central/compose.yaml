# Run ./make-secrets.sh first: the services require the passwords that it generates. See docs/central-stack.md.
name: dga

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }  # the default driver does not rotate logs

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0
    user: mosquitto
    command: [sh, /mosquitto/config/start.sh, /mosquitto]
    stop_grace_period: 1m  # time to save a long message queue
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - { type: bind, source: ./secrets/mqtt, target: /mosquitto/logins, read_only: true }
      - mosquitto:/mosquitto/data

  influxdb:
    <<: *service
    image: influxdb:1.11
    environment:
      INFLUXDB_DB: dga
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_ADMIN_USER: admin
      INFLUXDB_ADMIN_PASSWORD: ${INFLUXDB_ADMIN_PASSWORD:?run ./make-secrets.sh}
      INFLUXDB_WRITE_USER: daemon
      INFLUXDB_WRITE_USER_PASSWORD: ${INFLUXDB_DAEMON_PASSWORD:?run ./make-secrets.sh}
      INFLUXDB_READ_USER: grafana
      INFLUXDB_READ_USER_PASSWORD: ${INFLUXDB_GRAFANA_PASSWORD:?run ./make-secrets.sh}
      INFLUXDB_HTTP_PPROF_ENABLED: "false"  # the profiling endpoint is unauthenticated
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_DATA_QUERY_LOG_ENABLED: "false"
      INFLUXDB_REPORTING_DISABLED: "true"
    ports: ["127.0.0.1:8086:8086"]
    volumes:
      - influxdb:/var/lib/influxdb

  grafana:
    <<: *service
    image: grafana/grafana:11.6.16
    depends_on: [influxdb]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run ./make-secrets.sh}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run ./make-secrets.sh}
      GF_SERVER_ROOT_URL: ${GRAFANA_URL:-http://localhost:3000}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dga-dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      DGA_INFLUXDB_URL: http://influxdb:8086
      DGA_INFLUXDB_PASSWORD: ${INFLUXDB_GRAFANA_PASSWORD:?run ./make-secrets.sh}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/dashboards:/etc/grafana/dga-dashboards:ro
      - ../grafana/provisioning/alerting:/etc/grafana/provisioning/alerting:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

  daemon:
    <<: *service
    build: { context: ../.., dockerfile: deploy/central/Dockerfile }
    depends_on: [mosquitto, influxdb]
    cap_drop: [ALL]
    stop_grace_period: 30s
    environment:
      DGA_INFLUXDB__PASSWORD: ${INFLUXDB_DAEMON_PASSWORD:?run ./make-secrets.sh}
    secrets: [mqtt_password]
    volumes:
      - ./daemon:/etc/dga-monitor:ro
      - daemon:/var/lib/dga-monitor

  # The only service that other machines can reach. It requires a certificate, and COMPOSE_PROFILES=tls in .env.
  tls:
    <<: *service
    profiles: [tls]
    image: haproxy:3.2-alpine
    user: root  # to read the private key; haproxy.cfg then drops privileges
    depends_on: [mosquitto, influxdb, grafana]
    ports: ["443:3443", "8443:8443", "8883:8883"]
    secrets:
      - { source: certificate, target: server.pem }
      - { source: private_key, target: server.pem.key }
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro

secrets:
  mqtt_password: { file: ./secrets/mqtt/site-central }
  certificate: { file: ./secrets/certificate.pem }
  private_key: { file: ./secrets/private-key.pem }

volumes:
  mosquitto:
  influxdb:
  grafana:
  daemon:
