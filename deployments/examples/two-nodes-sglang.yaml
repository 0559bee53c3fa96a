# One model on 16 GPUs: a replica is two Pods, which talk over the fabric. It needs LeaderWorkerSet.
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata:
  name: big-sglang
  namespace: inference
spec:
  model: {name: deepseek-ai/DeepSeek-V3}
  engine: {type: SGLang, image: registry.example.com/sglang:v1}
  roles:
    - name: main
      size: 2
      gpus: {count: 8}
      fabric: {access: Required}
      topology: {requiredLevel: topology.kubernetes.io/zone}
      args: [--tp-size, "16"] # each layer over both nodes
      podTemplate:
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
