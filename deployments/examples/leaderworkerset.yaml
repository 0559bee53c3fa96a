# One model on two nodes of eight GPUs. It needs LeaderWorkerSet.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-model
spec:
  spec:
    devices:
      requests:
        - name: fabric
          exactly: {deviceClassName: node-rdma.fabric-dra.io}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: large-model
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    workerTemplate: # the leader's too
      spec:
        resourceClaims:
          - {name: fabric, resourceClaimTemplateName: large-model}
        initContainers:
          - name: probe
            image: localhost/fabric-dra:0.1.0 # the driver's image
            command: [fabric-probe, check]
            resources:
              claims: [{name: fabric}]
        containers:
          - name: engine
            image: registry.example.com/sglang:v1
            command: [python3, -m, sglang.launch_server]
            args:
              - --model-path=deepseek-ai/DeepSeek-V3
              - --tp-size=16
              - --nnodes=$(LWS_GROUP_SIZE)
              - --node-rank=$(LWS_WORKER_INDEX)
              - --dist-init-addr=$(LWS_LEADER_ADDRESS):5000
              - --host=0.0.0.0
              - --port=8000
            env:
              - {name: NCCL_NET, value: IB} # fail, rather than fall back to sockets
            resources:
              claims: [{name: fabric}]
              limits: {nvidia.com/gpu: 8}
            volumeMounts:
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata:
  name: large-model-leader # LeaderWorkerSet makes a headless Service of the set's own name
spec:
  selector:
    leaderworkerset.sigs.k8s.io/name: large-model
    leaderworkerset.sigs.k8s.io/worker-index: "0"
  ports:
    - {name: http, port: 8000}
