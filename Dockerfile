# The lab and `make dist` assemble this image without a container engine, from these four lines, USER and CMD.
ARG SUITE=trixie
ARG PACKAGES="ibverbs-providers ibverbs-utils iproute2 iputils-ping libfabric-bin perftest rdmacm-utils"
ARG PROGRAMS="fabric-driver fabric-hook fabric-operator fabric-probe"
# gRPC's trace pages use templates, which keep the linker from dropping unused methods: a third of the driver.
ARG TAGS=grpcnotrace

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG PROGRAMS
ARG TAGS
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN for program in $PROGRAMS; do \
      CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
        go build -tags="$TAGS" -trimpath -ldflags="-s -w -X github.com/fabric-dra/fabric-dra/internal/version.stamp=$VERSION" \
        -o /out/ "./cmd/$program" || exit 1; \
    done

FROM debian:${SUITE}-slim
ARG PACKAGES
RUN apt-get update \
 && apt-get install --yes --no-install-recommends $PACKAGES \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
CMD ["fabric-probe", "check"]
