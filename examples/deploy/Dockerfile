# From the top of the checkout: docker build --file examples/deploy/Dockerfile --tag weirlog .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path broker --root /usr/local

FROM debian:bookworm-slim
RUN useradd --system --uid 10001 weirlog && install --directory --owner weirlog --mode 700 /var/lib/weirlog
COPY --from=build /usr/local/bin/weirlog /usr/local/bin/weirlog
USER weirlog
ENV WEIRLOG_DATA_DIR=/var/lib/weirlog
VOLUME /var/lib/weirlog
EXPOSE 9092 9093 9644
ENTRYPOINT ["weirlog"]
CMD ["serve"]
