# A cluster of three servers, each of which also runs pods. After "docker load -i rove-*-image-ARCH.tar":
#
#   umask 077
#   echo "ROVE_TOKEN=$(openssl rand -hex 16)" >.env
#   docker compose up -d
#   docker compose exec s1 rove status --wait 3m
#   docker compose exec -T s1 cat /etc/rove/kubeconfig.yaml >cluster.yaml

x-server: &server
  image: rove:latest
  command: [server, --bootstrap-expect, "3", --server, "s1,s2,s3"]
  environment:
    ROVE_TOKEN: ${ROVE_TOKEN:?put a secret in .env}
  privileged: true
  restart: unless-stopped
  stop_grace_period: 90s

services:
  s1:
    <<: *server
    hostname: s1
    volumes: ["s1:/var/lib/rove", "/lib/modules:/lib/modules:ro"]
    ports: ["127.0.0.1:6443:6443"]
  s2:
    <<: *server
    hostname: s2
    volumes: ["s2:/var/lib/rove", "/lib/modules:/lib/modules:ro"]
  s3:
    <<: *server
    hostname: s3
    volumes: ["s3:/var/lib/rove", "/lib/modules:/lib/modules:ro"]

volumes:
  s1:
  s2:
  s3:
