# podman build -t nodepower --build-arg VERSION=v1.2.3 .
# This file has not been tried with a container engine.
ARG GO_IMAGE=golang:1.26

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=v0.0.0
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/nodepower/nodepower/internal/cli.version=$VERSION" \
    -o /nodepower ./cmd/nodepower
RUN echo 'nodepower:x:65532:65532::/:/sbin/nologin' > /passwd

# There is no shell here. For command hooks, copy the binary into an image that has their programs.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /passwd /etc/passwd
COPY --from=build /src/LICENSE /usr/share/licenses/nodepower/LICENSE
COPY --from=build /nodepower /usr/bin/nodepower
USER 65532:65532
# /dev/shm is writable also under a read-only root, and goes with the container.
ENV PATH=/usr/bin NODEPOWER_STATE_DIR=/dev/shm/nodepower
ENTRYPOINT ["/usr/bin/nodepower"]
