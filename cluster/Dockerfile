# From the repository root: docker build --platform linux/amd64 -f cluster/Dockerfile -t dmfg-rllib .
# MAgent2 has no wheel for Linux on Arm, and the definitions here all use x86 nodes.
# hadolint ignore=DL3029
FROM --platform=linux/amd64 python:3.11-slim-bookworm

# The cluster launcher needs rsync and ssh, and KubeRay's health probes need wget.
# Debian drops superseded versions, so pinning these would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: both systems start Ray from a login shell, which resets PATH.
WORKDIR /opt/dmfg-rllib
COPY requirements.txt ./
# CPU torch goes first, so that pip leaves out the CUDA libraries.
RUN pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu \
        "torch==$(sed -n 's/^torch==//p' requirements.txt)" \
    && pip install --no-cache-dir --requirement requirements.txt

COPY pyproject.toml README.md LICENSE ./
COPY dmfg_rllib dmfg_rllib
# UID 1000 is the launcher's SSH user on the host, who owns the mounted token file.
RUN pip install --no-cache-dir --no-deps . \
    && useradd --create-home --uid 1000 --user-group --shell /bin/bash ray \
    && install --directory --owner ray --group ray --mode 700 /home/ray/.ray

# The launcher reads HOME from the image, and would otherwise mount the token under /root.
ENV HOME=/home/ray RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
USER 1000:1000
WORKDIR /home/ray
# No ENTRYPOINT: the launcher appends `bash` to `docker run`.
CMD ["dmfg", "--help"]
