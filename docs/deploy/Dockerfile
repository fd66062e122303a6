# From the repository's root: docker build -f docs/deploy/Dockerfile -t lakefeed .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/lakefeed ./cmd/lakefeed \
    && mkdir /out/state

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/lakefeed /usr/local/bin/lakefeed
# The state folder is a cache, so it needs no volume.
COPY --from=build --chown=65532:65532 /out/state /var/lib/lakefeed
WORKDIR /var/lib/lakefeed
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/lakefeed"]
CMD ["start", "--config", "/etc/lakefeed/lakefeed.yml"]
