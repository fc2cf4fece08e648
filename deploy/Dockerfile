# One image for every role. From the repository's root:  docker build -f deploy/Dockerfile -t figpoint .
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/figpoint UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /source
# The libraries come first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY README.md ./
COPY pipeline/figpoint pipeline/figpoint
COPY db/figpoint_db db/figpoint_db
COPY workers/figpoint_workers workers/figpoint_workers
RUN uv sync --locked --no-dev --no-editable

FROM ${BASE}
# A new volume at /data takes this directory's owner.
RUN groupadd --gid 10001 figpoint \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home --no-log-init figpoint \
    && install -d -o figpoint -g figpoint /data
COPY --from=build /opt/figpoint /opt/figpoint
ENV PATH=/opt/figpoint/bin:$PATH FIGPOINT_HOME=/data PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
EXPOSE 8750
ENTRYPOINT ["figpoint"]
CMD ["--help"]
