# Adds a project's toolchain to Hangar's image, for agents' commands:
#
#   docker build -f deploy/toolchain.Dockerfile -t hangar-with-tools deploy
#
# Confined commands can read what is under /usr, and the toolchains on PATH.
ARG HANGAR_IMAGE=hangar
FROM ${HANGAR_IMAGE}

ARG PACKAGES="make python3 python3-venv"
USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES \
    && rm -rf /var/lib/apt/lists/*

# Or take one from its own image:
#   COPY --from=docker.io/library/golang:bookworm /usr/local/go /usr/local/go
#   ENV PATH=/usr/local/go/bin:$PATH

USER 10001:10001
