# deploy/make-secrets && docker compose -f deploy/compose.yaml up --build --detach
name: dogvane

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]
  logging:
    driver: local

services:
  dogvane:
    <<: *confined
    image: dogvane:0.3.0
    # Never a registry's image of the same name.
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/image/Dockerfile
    environment:
      DOGVANE_REDIS_URL_FILE: /run/secrets/redis-url
      DOGVANE_REDIS_WAIT_SECONDS: "120"
      DOGVANE_TOKEN_FILE: /run/secrets/token
      DOGVANE_READ_TOKEN_FILE: /run/secrets/read-token
    secrets: [redis-url, token, read-token]
    ports: ["127.0.0.1:8421:8421"]
    networks: [default, store]
    depends_on: [valkey]

  valkey:
    <<: *confined
    image: valkey/valkey:9.1
    user: "999:999"
    command:
      - sh
      - /scripts/start-valkey
      - /data
      - /run/secrets/valkey.conf
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --aof-load-truncated
      - "no"
      - --save
      - ""
      - --maxmemory-policy
      - noeviction
    secrets: [valkey.conf]
    volumes:
      - ./kubernetes/start-valkey:/scripts/start-valkey:ro
      - valkey:/data
    networks: [store]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    secrets: [read-token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dogvane.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    secrets: [grafana-password]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

networks:
  store:
    internal: true

volumes:
  valkey:
  prometheus:
  grafana:

secrets:
  token:
    file: secrets/token
  read-token:
    file: secrets/read-token
  redis-url:
    file: secrets/redis-url
  valkey.conf:
    file: secrets/valkey.conf
  grafana-password:
    file: secrets/grafana-password
