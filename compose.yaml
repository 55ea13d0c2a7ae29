# REELQ_TOKEN=... docker compose up --scale worker=4
x-reelq: &reelq
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    redis: { condition: service_healthy }
  volumes: [data:/data]
  healthcheck: { test: [CMD, reelq, alive], start_period: 30s }
  environment: [
    "REDIS_URL=${REDIS_URL:-redis://redis:6379}",
    "REELQ_TOKEN=${REELQ_TOKEN:?Set REELQ_TOKEN to a long random string}",
    # Each of these is passed on if your shell or the file .env sets it.
    REELQ_SECRET, REELQ_REDIS_TLS, REELQ_REDIS_MAX_CLIENTS, REELQ_STORAGE, REELQ_WEB_PROCESSES,
    REELQ_DRAIN_SECONDS, REELQ_PUBLIC_URL, REELQ_S3_PUBLIC_URL, REELQ_CDN_URL, REELQ_PRIVATE_CDN_URL,
    REELQ_WEBHOOK_URL, REELQ_COUNT_VIEWS, REELQ_PROXIES, REELQ_ALLOW_HOSTS, REELQ_ALLOW_BUCKETS,
    REELQ_PROFILES, REELQ_SPEECH_MODEL, REELQ_MODELS, REELQ_REMOTE_URL, REELQ_REMOTE_KEY,
    REELQ_REMOTE_SECONDARY_URL, REELQ_REMOTE_RETRY_SECONDS, REELQ_REMOTE_POLL_SECONDS,
    REELQ_REMOTE_READS_PER_MINUTE, REELQ_HTTP_TIMEOUT_SECONDS, REELQ_MIN_BYTES_PER_SECOND, REELQ_MAX_ATTEMPTS,
    REELQ_MAX_OUTAGE_ATTEMPTS, REELQ_BACKOFF_SECONDS, REELQ_MAX_BACKOFF_SECONDS, REELQ_TIMEOUT_SCALE,
    REELQ_STALL_SECONDS, REELQ_LEASE_SECONDS, REELQ_MAX_BYTES, REELQ_MAX_SECONDS, REELQ_MAX_PIXELS,
    REELQ_MAX_TRACKS, REELQ_MAX_MEMORY_BYTES, REELQ_MIN_FREE_BYTES, REELQ_ON_DEMAND_PACE, REELQ_RATE_LIMIT,
    REELQ_SIGN_IN_LIMIT, REELQ_SIGNED_URL_SECONDS, REELQ_KEEP_UPLOADS_HOURS, REELQ_KEEP_SOURCES_DAYS,
    REELQ_KEEP_CACHE_DAYS, REELQ_KEEP_FAILED_DAYS, REELQ_FFMPEG, REELQ_FFPROBE, REELQ_LOG_LEVEL,
    REELQ_ACCESS_LOG, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_DEFAULT_REGION,
    AWS_ENDPOINT_URL, HF_ENDPOINT, HF_TOKEN,
  ]

services:
  web:
    <<: *reelq
    ports: ["127.0.0.1:8000:8000"]
    mem_limit: 1g
    stop_grace_period: 11m  # It stops as soon as its requests are done. See REELQ_DRAIN_SECONDS.
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/livez')"]
      start_period: 30s
  worker:
    <<: *reelq
    command: python worker.py
    # A worker fits its encodes into this. Without a limit, each would count on the whole host.
    mem_limit: 2g
    deploy:
      replicas: 2
  scheduler:
    <<: *reelq
    command: python scheduler.py
    mem_limit: 512m
  redis:
    image: redis:7
    command: redis-server --appendonly yes
    restart: unless-stopped
    volumes: [redis:/data]
    healthcheck: { test: [CMD, redis-cli, ping], interval: 5s }

volumes:
  data:
  redis:
