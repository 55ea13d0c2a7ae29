FROM debian:13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates npm python3-venv
RUN python3 -m venv /opt/reelq
WORKDIR /src
COPY requirements.txt requirements-captions.txt ./
RUN /opt/reelq/bin/pip install --no-cache-dir -r requirements.txt -r requirements-captions.txt
COPY . .
RUN /opt/reelq/bin/pip install --no-cache-dir --no-deps .

# Debian 13 has an SVT-AV1 that is quick on Arm too.
FROM debian:13-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates ffmpeg python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 reelq \
    && install -d -o reelq /data
COPY --from=build /opt/reelq /opt/reelq
# Commands such as `python worker.py` find these in the working folder.
WORKDIR /app
COPY worker.py scheduler.py ./
# Kubernetes can tell that a user is not root only by its number.
USER 1000
ENV PATH=/opt/reelq/bin:/usr/local/bin:/usr/bin:/bin REELQ_DATA=/data REELQ_HOST=0.0.0.0
EXPOSE 8000
CMD ["gunicorn", "-c", "python:webapp.gunicorn", "webapp:create_app()"]
