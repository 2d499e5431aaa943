# From the root of the repository:
#   docker build -f broker/packaging/Dockerfile -t warren .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p warren

FROM debian:bookworm-slim
# The ids are those of RabbitMQ's image, so that the same security context fits.
RUN groupadd --system --gid 999 warren \
 && useradd --system --uid 999 --gid warren --home-dir /var/lib/warren warren \
 && install -d -o warren -g warren -m 700 /var/lib/warren /var/backups/warren
COPY --from=build /source/target/release/warren /usr/local/bin/warren
COPY broker/packaging/container.conf /etc/warren/00-container.conf

ENV WARREN_DATA_DIR=/var/lib/warren WARREN_CONFIG=/etc/warren
USER 999:999
VOLUME /var/lib/warren
EXPOSE 5672 15672
HEALTHCHECK --start-period=60s CMD ["warren", "ctl", "--timeout", "10", "ping"]
ENTRYPOINT ["warren"]
CMD ["serve"]
