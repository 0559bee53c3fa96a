# Prefill and decode engines that share blocks through the backend, and transfer them to each other.
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata:
  name: chat
  namespace: inference
spec:
  model: {name: Qwen/Qwen3-8B}
  engine: {type: vLLM, image: registry.example.com/vllm:v1}
  kvCache:
    backendRef: {name: pool}
  roles:
    - name: prefill
      type: Prefill
      replicas: 2
      gpus: {count: 2, deviceClassName: gpu.nvidia.com}
      fabric: {access: Required, alignWith: PCIeRoot}
      args: [--tensor-parallel-size, "2"]
    - name: decode # without replicas, for an autoscaler
      type: Decode
      gpus: {count: 1}
      fabric: {access: Required}
      env:
        - name: HF_TOKEN
          valueFrom: {secretKeyRef: {name: hub, key: token}}
      podTemplate:
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers:
            - name: engine
              resources: {requests: {cpu: "8", memory: 64Gi}}
