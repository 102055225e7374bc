# Targets: cpu (the default), cuda (llama.cpp and ExLlamaV2) and cuda-v3 (llama.cpp and ExLlamaV3). See docs/gpu.md.
#
# Debian withdraws a package's old version at each update, so a pinned one would soon break the build.
# hadolint global ignore=DL3008

# The CUDA targets need no NVIDIA base image: torch's wheels bring the CUDA libraries, and the host brings the driver.
FROM python:3.12-slim-trixie AS base
ENV PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PATH=/opt/venv/bin:$PATH
RUN python -m venv /opt/venv


FROM base AS wheel
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY copilot_server copilot_server
COPY editor-configs editor-configs
COPY lsp lsp
RUN pip wheel --no-deps --wheel-dir /wheels .


FROM base AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home copilot \
    && install --directory --owner copilot --group copilot /models
ENV COPILOT_SERVER_HOST=0.0.0.0 \
    COPILOT_SERVER_PORT=5000 \
    COPILOT_SERVER_CACHE_DIR=/models/cache \
    HF_HOME=/models/huggingface \
    PYTHONUNBUFFERED=1
VOLUME /models
EXPOSE 5000
# The first start downloads a model, and /health answers 503 until it is loaded.
HEALTHCHECK --interval=30s --timeout=5s --start-period=30m \
    CMD ["python", "-c", "import http.client as h, os, ssl, sys; at = '127.0.0.1', int(os.environ['COPILOT_SERVER_PORT']); c = h.HTTPSConnection(*at, context=ssl._create_unverified_context()) if os.environ.get('COPILOT_SERVER_TLS_CERT') else h.HTTPConnection(*at); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["copilot-server"]
CMD ["serve"]


FROM runtime AS gpu
# ExLlamaV3 keeps what it has tuned under XDG_CACHE_HOME, and the driver what it has compiled under CUDA_CACHE_PATH.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    XDG_CACHE_HOME=/models/cache \
    CUDA_CACHE_PATH=/models/cache/cuda
COPY pyproject.toml /src/
COPY copilot_server/install /src/copilot_server/install
COPY copilot_server/machine/gpus.py /src/copilot_server/machine/


FROM gpu AS cuda
RUN PYTHONPATH=/src python -m copilot_server.install --llama cuda --no-check
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install /wheels/*.whl
USER 1000


FROM gpu AS cuda-v3
# Triton compiles a small C launcher for each kernel when it is first used.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
ENV TRITON_CACHE_DIR=/models/cache/triton
RUN PYTHONPATH=/src python -m copilot_server.install --llama cuda --no-check --v3
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install /wheels/*.whl
USER 1000


FROM runtime AS cpu
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install --only-binary :all: /wheels/*.whl
USER 1000
