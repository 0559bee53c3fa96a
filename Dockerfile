# The lab assembles the same image without a container engine; it reads these three lines.
ARG SUITE=trixie
ARG PACKAGES="ibverbs-providers ibverbs-utils iproute2 iputils-ping libfabric-bin perftest rdmacm-utils"
ARG PROGRAMS="fabric-driver fabric-hook fabric-operator fabric-probe"

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG PROGRAMS
ARG TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN for program in $PROGRAMS; do \
      CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
        go build -trimpath -ldflags='-s -w' -o /out/ "./cmd/$program" || exit 1; \
    done

FROM debian:${SUITE}-slim
ARG PACKAGES
RUN apt-get update \
 && apt-get install --yes --no-install-recommends $PACKAGES \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
CMD ["fabric-probe", "check"]
