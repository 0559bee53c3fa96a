apiVersion: v2
name: fabric-dra
description: A Dynamic Resource Allocation driver for RDMA and EFA devices
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [dra, rdma, infiniband, roce, efa]
# No kubeVersion: plain `helm template` assumes a version of its own, which may be older than 1.34.
