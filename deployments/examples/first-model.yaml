# Two engines of one GPU each, which share their KV blocks through the backend of kvcache-backend.yaml.
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata:
  name: first
  namespace: inference
spec:
  model: {name: Qwen/Qwen3-8B}
  engine: {type: vLLM, image: registry.example.com/vllm:v1}
  kvCache:
    backendRef: {name: pool}
  roles:
    - name: serve
      replicas: 2
      gpus: {count: 1}
      fabric: {access: Required}
      podTemplate:
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
