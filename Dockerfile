FROM node:22-bookworm-slim AS assets
WORKDIR /app
COPY package.json package-lock.json ./
COPY scripts/vendor.js scripts/
RUN npm ci --ignore-scripts --no-audit --no-fund && npm run build

# Debian 13 has an SVT-AV1 that is quick on Arm too.
FROM python:3.11-slim-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends ffmpeg \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home reelq \
    && install -d -o reelq /data
WORKDIR /app
COPY requirements.txt requirements-captions.txt ./
RUN pip install --no-cache-dir --disable-pip-version-check -r requirements.txt -r requirements-captions.txt
COPY worker.py scheduler.py ./
COPY reelq reelq
COPY jobs jobs
COPY webapp webapp
COPY --from=assets /app/webapp/static/vendor webapp/static/vendor
USER reelq
ENV REELQ_DATA=/data REELQ_HOST=0.0.0.0
CMD ["gunicorn", "-c", "python:webapp.gunicorn", "webapp:create_app()"]
