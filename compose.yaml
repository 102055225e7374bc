# `docker compose up` runs on the CPU; `docker compose up cuda` or `cuda-v3` runs on NVIDIA GPUs.

x-server: &server
  # Reachable from this machine only, so it needs no key. Set COPILOT_SERVER_API_KEY before opening it to others.
  ports: ["127.0.0.1:5000:5000"]
  volumes: ["models:/models"]
  command: [serve, --allow-anyone]
  # Passed on when they are set in the shell or in .env.
  environment: [COPILOT_SERVER_MODEL, COPILOT_SERVER_API_KEY, COPILOT_SERVER_ADMIN_KEY, HF_TOKEN]
  stop_grace_period: 40s
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-gpus: &gpus
  # Tensor parallelism passes data between processes through shared memory.
  shm_size: 2gb
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, count: all, capabilities: [gpu] }

services:
  cpu:
    <<: *server
    build: { context: ., target: cpu }
  cuda:
    <<: [*server, *gpus]
    build: { context: ., target: cuda }
    profiles: [cuda]
  cuda-v3:
    <<: [*server, *gpus]
    build: { context: ., target: cuda-v3 }
    profiles: [cuda-v3]

volumes:
  models:
