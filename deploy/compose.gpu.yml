# docker compose -f docker-compose.yml -f deploy/compose.gpu.yml up
x-gpu: &gpu
  resources:
    reservations:
      devices:
        - { driver: nvidia, count: 1, capabilities: [gpu] }

services:
  riceleaf:
    build:
      args: { DEVICE: cuda }
    image: riceleaf:cuda
    environment:
      RICELEAF_DEVICE: cuda
    deploy: *gpu

  train:
    environment:
      RICELEAF_DEVICE: cuda
    deploy: *gpu
