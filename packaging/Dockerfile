# From the repository's root: docker build -f packaging/Dockerfile -t gemsbok .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path apps --features hdfs,kafka-tls --root /installed

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/gemsbok gemsbok
COPY --from=build /installed/bin/gemsbok /usr/local/bin/
USER gemsbok
WORKDIR /var/lib/gemsbok
VOLUME /var/lib/gemsbok
EXPOSE 8080
ENTRYPOINT ["gemsbok", "-D", "oryx.serving.api.host=0.0.0.0"]
CMD ["recommend", "--sample", "--serve"]
