# One model on 16 GPUs: a replica is two Pods, which talk over the fabric. It needs LeaderWorkerSet.
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata:
  name: big-vllm
  namespace: inference
spec:
  model: {name: deepseek-ai/DeepSeek-V3}
  engine: {type: vLLM, image: registry.example.com/vllm:v1}
  roles:
    - name: main
      size: 2
      gpus: {count: 8}
      fabric: {access: Required}
      topology: {requiredLevel: topology.kubernetes.io/zone}
      args: [--tensor-parallel-size, "8", --pipeline-parallel-size, "2"] # half of the layers on each node
      podTemplate:
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
