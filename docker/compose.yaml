# Two replicas behind nginx, with conversations in Redis:
#   make package && MALBEOT_API_KEY=... docker compose --file docker/compose.yaml up --build
# To serve your own, also set MALBEOT_MODEL=/models/NAME or MALBEOT_INDEX=/index/NAME.
name: malbeot

x-replica: &replica
  build: { context: .., dockerfile: docker/Dockerfile }
  environment:
    MALBEOT_API_KEY: ${MALBEOT_API_KEY:?choose an API key}
    MALBEOT_CONVERSATIONS: redis://redis
    MALBEOT_LOG_JSON: "true"
    MALBEOT_MODEL:
    MALBEOT_INDEX:
    # Replicas on one machine must share out its cores.
    MALBEOT_THREADS: ${MALBEOT_THREADS:-1}
  volumes:
    - cache:/home/malbeot/.cache
    - ../models:/models:ro
    - ../index:/index:ro
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 70s

services:
  malbeot-1: *replica
  malbeot-2:
    <<: *replica
    # The first fills the cache.
    depends_on:
      malbeot-1: { condition: service_healthy }
  redis:
    image: redis:7-alpine
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-lru]
    restart: unless-stopped
  nginx:
    image: nginx:stable-alpine
    ports: ["${MALBEOT_PUBLISH:-127.0.0.1:8080}:8080"]
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      malbeot-2: { condition: service_healthy }
    restart: unless-stopped

volumes:
  cache:
