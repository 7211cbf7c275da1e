# Hangar's image. From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t hangar .
#
# The three bases must share a C library.
ARG RUST_IMAGE=docker.io/library/rust:1.100-bookworm
ARG NODE_IMAGE=docker.io/library/node:26-bookworm-slim
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
# `prebuilt` takes ./hangar from the build context, in place of compiling it.
ARG BINARY

FROM ${RUST_IMAGE} AS compiled
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo install --locked --path . --profile "$PROFILE" --root /out

FROM scratch AS prebuilt
COPY hangar /out/bin/hangar

# podman 4 overlooks an argument's own default when it works out which stages to build.
FROM ${BINARY:-compiled} AS binary

# Hangar knows which runtime it needs, and checks its hash. Only this stage has Node, for npm.
FROM ${NODE_IMAGE} AS runtime
COPY --from=binary /out/bin/hangar /usr/local/bin/
RUN program=$(hangar runtime install --state-dir /tmp/state) \
    && mv "$(dirname "$program")" /opt/copilot \
    && chmod -R u=rwX,go=rX /opt/copilot

# What any image that runs commands needs. tini reaps the processes that they orphan.
FROM ${BASE_IMAGE} AS tools
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates gh git git-lfs tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 hangar \
    && useradd --uid 10001 --gid hangar --home-dir /var/lib/hangar --no-log-init hangar \
    && install -d -o hangar -g hangar -m 700 /var/lib/hangar
ENV LANG=C.UTF-8

# Where sandboxed commands run: `--target sandbox -t hangar-sandbox`. Build on it to add your toolchains.
FROM tools AS sandbox
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends curl jq procps ripgrep \
    && rm -rf /var/lib/apt/lists/*

# A worker: `--target worker -t hangar-worker`. Build on it to add your toolchains.
FROM sandbox AS worker
COPY LICENSE /usr/share/licenses/hangar/
COPY --from=binary /out/bin/hangar /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["tini", "--", "hangar"]
CMD ["worker"]

# The last stage is the default target.
FROM tools AS hangar
LABEL org.opencontainers.image.title="Hangar" \
      org.opencontainers.image.description="Runs coding agents, and turns their work into draft pull requests"
# A new volume takes the owner of the folder that it covers, and compose.yaml mounts one for Prometheus's token.
RUN install -d /etc/hangar && echo '{}' >/etc/hangar/hangar.json5 && install -d -o hangar -g hangar /run/metrics
COPY LICENSE /usr/share/licenses/hangar/
COPY --from=runtime /opt/copilot /opt/copilot
COPY --from=binary /out/bin/hangar /usr/local/bin/
# The state is a level down, since Kubernetes opens a volume's top folder to its group.
ENV HANGAR_STATE_DIR=/var/lib/hangar/state \
    HANGAR_CONFIG=/etc/hangar/hangar.json5 \
    HANGAR_RUNTIME_PATH=/opt/copilot/copilot-runtime \
    HANGAR_LISTEN=0.0.0.0:7420
# Kubernetes can tell that a user is not root only by number.
USER 10001:10001
VOLUME /var/lib/hangar
EXPOSE 7420
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["hangar", "health"]
ENTRYPOINT ["tini", "--", "hangar"]
CMD ["serve"]
