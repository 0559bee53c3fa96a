# NCCL's all-reduce on two nodes of eight GPUs. It needs Kubeflow's MPI Operator.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: all-reduce
spec:
  spec:
    devices:
      requests:
        - name: fabric
          exactly: {deviceClassName: node-rdma.fabric-dra.io}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: all-reduce
spec:
  slotsPerWorker: 8
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: registry.example.com/nccl-tests:v1 # with Open MPI, sshd and rdma-core
              command: [mpirun, --allow-run-as-root, -np, "16", -bind-to, none, -x, NCCL_NET=IB]
              args: [all_reduce_perf, -b, 1M, -e, 8G, -f, "2", -g, "1"]
    Worker:
      replicas: 2
      template:
        spec:
          resourceClaims:
            - {name: fabric, resourceClaimTemplateName: all-reduce}
          initContainers:
            - name: probe
              image: localhost/fabric-dra:0.1.0 # the driver's image
              command: [fabric-probe, check]
              resources:
                claims: [{name: fabric}]
          containers:
            - name: worker # the MPI Operator starts sshd in it
              image: registry.example.com/nccl-tests:v1
              resources:
                claims: [{name: fabric}]
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - {name: shm, emptyDir: {medium: Memory}}
