# ALS on Kafka, with two serving replicas on ports 8080 and 8081:
#   GEMSBOK_TOKEN=choose-one docker compose -f packaging/compose.yaml up --build
x-layer: &layer
  build: { context: .., dockerfile: packaging/Dockerfile }
  restart: on-failure
  environment:
    GEMSBOK_TOKEN: ${GEMSBOK_TOKEN:?choose the token that clients must send}
  volumes:
    - ./compose.conf:/etc/gemsbok.conf:ro
    - storage:/var/lib/gemsbok
  depends_on:
    setup: { condition: service_completed_successfully }

# A layer that another has replaced ends with code 4, and must stay down or the two would take turns.
x-replaceable: &replaceable
  <<: *layer
  entrypoint: tini -e 4 -- gemsbok

services:
  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --list
      interval: 5s
      retries: 20
  setup:
    <<: *layer
    command: setup --conf /etc/gemsbok.conf
    depends_on:
      kafka: { condition: service_healthy }
  batch:
    <<: *replaceable
    command: batch --conf /etc/gemsbok.conf
  speed:
    <<: *replaceable
    command: speed --conf /etc/gemsbok.conf
  serving-1:
    <<: *layer
    command: serving --conf /etc/gemsbok.conf --dir /tmp/serving
    ports: ["127.0.0.1:8080:8080"]
  serving-2:
    <<: *layer
    command: serving --conf /etc/gemsbok.conf --dir /tmp/serving
    ports: ["127.0.0.1:8081:8080"]

volumes:
  kafka:
  storage:
