# Any image with Go 1.26 or later, a shell and CA certificates.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ENV CGO_ENABLED=0
RUN go build -ldflags=-s -o /image/bin/ ./cmd/weir ./examples/shufflejob
RUN go build -ldflags=-s -o /image/plugins/ ./cmd/weir-channel-redis
RUN mkdir -p /image/etc/weir /image/tmp /owned/data && cp deploy/*.conf /image/etc/weir/
# A plugin's socket is made in /tmp.
RUN chmod -R a+rX /image/ && chmod 1777 /image/tmp

FROM scratch
COPY --from=build /image/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /owned/ /
USER 65532:65532
ENV PATH=/bin WEIR_PLUGIN_DIR=/plugins
ENTRYPOINT ["/bin/weir"]
