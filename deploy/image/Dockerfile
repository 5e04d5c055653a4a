# From the root of the repository: docker build -f deploy/image/Dockerfile -t dogvane:0.3.0 .
ARG BASE=python:3.11-slim-trixie

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY service service
COPY clients clients
RUN python -m venv /opt/dogvane \
    && /opt/dogvane/bin/pip install --no-cache-dir -c requirements.lock .
COPY deploy/image/launch /opt/dogvane/bin/launch
RUN NUMBA_CACHE_DIR=/opt/dogvane/kernels \
    /opt/dogvane/bin/launch /opt/dogvane/bin/python -m dogvane.precompile \
    && chmod -R a+rX /opt/dogvane

FROM ${BASE}
# Valkey is the private store of a container that is given no --redis-url.
# Debian keeps time zones such as US/Eastern in tzdata-legacy.
# LightGBM, which refits a forest, needs libgomp1.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 tini tzdata tzdata-legacy valkey-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin dogvane \
    && install -d -o dogvane -g dogvane /data
COPY --from=build /opt/dogvane /opt/dogvane
ENV PATH=/opt/dogvane/bin:$PATH \
    DOGVANE_HOST=0.0.0.0 \
    DOGVANE_DATA_DIR=/data \
    DOGVANE_NO_DOWNLOAD=true
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 8421
HEALTHCHECK --interval=15s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('DOGVANE_PORT', 8421))); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "launch", "dogvane"]
CMD ["serve"]
