# Untried: no container engine has built this.
# From the repository's root: docker build -f deploy/Dockerfile -t agora .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --bin agora

FROM debian:bookworm-slim
RUN useradd --system --uid 999 --user-group agora \
    && install -d -o agora -g agora -m 0700 /var/lib/agora
COPY --from=build /src/target/dist/agora /usr/bin/agora
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/agora/
USER agora
ENV AGORA_DATA_DIR=/var/lib/agora AGORA_LISTEN=0.0.0.0:47991
VOLUME /var/lib/agora
EXPOSE 47991
ENTRYPOINT ["agora"]
CMD ["serve", "--backend", "local-sqlite"]
