name: shop

services:
  db:
    image: postgres:15
    environment:
      POSTGRES_PASSWORD: example
    ports:
      - "127.0.0.1:5433:5432" # for pgchaos's checks
    volumes:
      - ./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=postgres"]
      interval: 5s
      retries: 60

  worker:
    build: .
    environment:
      DATABASE_URL: postgresql://postgres:example@db/postgres
      CAREFUL: ${CAREFUL:-}
    deploy:
      replicas: 2
    depends_on:
      db:
        condition: service_healthy
