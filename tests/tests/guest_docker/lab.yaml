# The tests run `test-agent` and psql in the two idle services, with `docker exec`.
x-idle: &idle
  image: postgres:15
  entrypoint: ["sh", "-c", "trap exit TERM; sleep 100000 & wait"]
  volumes:
    - ./agent:/agent:ro
  restart: always

services:
  db:
    image: postgres:15
    command: postgres -c fsync=off -c ssl=on -c ssl_cert_file=/etc/ssl/server.crt -c ssl_key_file=/etc/ssl/private/server.key
    stop_signal: SIGINT
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    ports:
      - "5434:5432"
    networks:
      default:
        ipv4_address: 172.30.0.200

  worker:
    <<: *idle
    deploy:
      replicas: 2

  bystander: *idle

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.0.0/24
