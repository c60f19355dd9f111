# After `make package`: docker build --file docker/Dockerfile --tag malbeot .
FROM debian:stable-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home malbeot \
    && install --directory --owner malbeot /home/malbeot/.cache
ADD target/malbeot.tar.gz /opt/
# With this address, the server refuses to start until MALBEOT_API_KEY or MALBEOT_NO_AUTH is set.
ENV PATH=/opt/malbeot/bin:$PATH HOME=/home/malbeot MALBEOT_LISTEN=0.0.0.0:8080
USER 10001
WORKDIR /home/malbeot
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=5m CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/health"]
ENTRYPOINT ["malbeot"]
CMD ["serve"]
