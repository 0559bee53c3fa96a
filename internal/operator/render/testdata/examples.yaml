---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: pool
  name: kvcache-pool
  namespace: fabric
spec:
  ingress:
  - from:
    - podSelector:
        matchLabels:
          fabric-dra.io/backend: pool
  - from:
    - namespaceSelector:
        matchLabels:
          team: inference
    ports:
    - port: 50051
      protocol: TCP
    - endPort: 17000
      port: 15000
      protocol: TCP
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: fabric
      podSelector:
        matchLabels:
          app.kubernetes.io/component: operator
          app.kubernetes.io/name: fabric-dra
    ports:
    - port: 9003
      protocol: TCP
  podSelector:
    matchLabels:
      fabric-dra.io/backend: pool
  policyTypes:
  - Ingress
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: leader
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: pool
  name: kvcache-pool
  namespace: fabric
spec:
  ports:
  - name: rpc
    port: 50051
    protocol: TCP
    targetPort: rpc
  - name: admin
    port: 9003
    protocol: TCP
    targetPort: admin
  selector:
    app.kubernetes.io/component: leader
    fabric-dra.io/backend: pool
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    fabric-dra.io/inputs: 0d3d9716f6ede471
    fabric-dra.io/template: c324d0dc3a5a239a
  labels:
    app.kubernetes.io/component: leader
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: pool
  name: kvcache-pool
  namespace: fabric
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: leader
      fabric-dra.io/backend: pool
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: leader
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/backend: pool
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - mooncake_master
        - --rpc_port=50051
        - --metrics_port=9003
        image: registry.example.com/mooncake:v1
        livenessProbe:
          failureThreshold: 12
          httpGet:
            path: /health
            port: admin
          periodSeconds: 5
          timeoutSeconds: 10
        name: leader
        ports:
        - containerPort: 50051
          name: rpc
          protocol: TCP
        - containerPort: 9003
          name: admin
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /get_all_segments
            port: admin
          periodSeconds: 5
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: default
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: pool
  name: kvcache-pool-large-rdma-80a00330
  namespace: fabric
spec:
  metadata:
    labels:
      app.kubernetes.io/managed-by: fabric-operator
      fabric-dra.io/backend: pool
  spec:
    devices:
      config:
      - opaque:
          driver: fabric-dra.io
          parameters:
            apiVersion: fabric-dra.io/v1alpha1
            exportEnv:
            - mooncake
            kind: GrantConfig
      requests:
      - exactly:
          allocationMode: ExactCount
          count: 1
          deviceClassName: node-rdma.fabric-dra.io
        name: fabric
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  annotations:
    fabric-dra.io/inputs: c118de24e0f6816e
    fabric-dra.io/template: 629d6df26e5d73be
  labels:
    app.kubernetes.io/component: member
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: pool
    fabric-dra.io/member-set: large
    fabric-dra.io/protocol: rdma
  name: kvcache-pool-large-rdma
  namespace: fabric
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: member
      fabric-dra.io/backend: pool
      fabric-dra.io/member-set: large
      fabric-dra.io/protocol: rdma
  template:
    metadata:
      labels:
        app.kubernetes.io/component: member
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/backend: pool
        fabric-dra.io/member-set: large
        fabric-dra.io/protocol: rdma
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - mc_store_rest_server
        - --port
        - "8080"
        env:
        - name: MOONCAKE_MASTER
          value: kvcache-pool.fabric.svc:50051
        - name: MOONCAKE_LOCAL_HOSTNAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: MOONCAKE_TE_META_DATA_SERVER
          value: P2PHANDSHAKE
        - name: MOONCAKE_PROTOCOL
          value: rdma
        - name: MC_FORCE_HCA
          value: "1"
        - name: MC_MIN_RPC_PORT
          value: "15000"
        - name: MC_MAX_RPC_PORT
          value: "17000"
        - name: MOONCAKE_GLOBAL_SEGMENT_SIZE
          value: "68719476736"
        - name: MOONCAKE_LOCAL_BUFFER_SIZE
          value: "268435456"
        - name: MC_ENABLE_DEST_DEVICE_AFFINITY
          value: "1"
        image: registry.example.com/mooncake:v1
        name: member
        ports:
        - containerPort: 8080
          name: rest
          protocol: TCP
        readinessProbe:
          periodSeconds: 5
          tcpSocket:
            port: rest
        resources:
          claims:
          - name: fabric
          requests:
            cpu: 100m
            memory: 66304Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      initContainers:
      - args:
        - --min-memlock=65792Mi
        command:
        - fabric-probe
        - check
        image: probe:1
        name: fabric-probe
        resources:
          claims:
          - name: fabric
          limits:
            cpu: "1"
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
      nodeSelector:
        kvcache: "true"
      resourceClaims:
      - name: fabric
        resourceClaimTemplateName: kvcache-pool-large-rdma-80a00330
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
      serviceAccountName: default
  updateStrategy: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-prefill-b748342e
  namespace: inference
spec:
  metadata:
    labels:
      app.kubernetes.io/managed-by: fabric-operator
      fabric-dra.io/model-deployment: chat
  spec:
    devices:
      config:
      - opaque:
          driver: fabric-dra.io
          parameters:
            apiVersion: fabric-dra.io/v1alpha1
            exportEnv:
            - mooncake
            - ucx
            kind: GrantConfig
      requests:
      - exactly:
          allocationMode: ExactCount
          count: 2
          deviceClassName: gpu.nvidia.com
        name: gpus
      - exactly:
          allocationMode: ExactCount
          count: 1
          deviceClassName: node-rdma.fabric-dra.io
        name: fabric
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    fabric-dra.io/inputs: 790a2704e602418a
    fabric-dra.io/template: 201d82b8f416489a
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
    fabric-dra.io/role: prefill
  name: chat-prefill
  namespace: inference
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: engine
      fabric-dra.io/model-deployment: chat
      fabric-dra.io/role: prefill
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      annotations:
        fabric-dra.io/mooncake-config: '{"mode":"standalone-store","metadata_server":"P2PHANDSHAKE","master_server_address":"kvcache-pool.fabric.svc:50051","global_segment_size":0,"local_buffer_size":4294967296,"protocol":"rdma","device_name":""}'
      labels:
        app.kubernetes.io/component: engine
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/cache-prefix: bbaf60dc61fab889275a2e814889195c7
        fabric-dra.io/model-deployment: chat
        fabric-dra.io/role: prefill
        fabric-dra.io/role-type: prefill-a153d37c
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - Qwen/Qwen3-8B
        - --served-model-name
        - Qwen/Qwen3-8B
        - --host
        - 0.0.0.0
        - --port
        - "8000"
        - --shutdown-timeout
        - "120"
        - --kv-transfer-config
        - '{"kv_connector":"MultiConnector","kv_role":"kv_producer","kv_load_failure_policy":"recompute","kv_connector_extra_config":{"connectors":[{"kv_connector":"NixlConnector","kv_role":"kv_producer","kv_connector_extra_config":{"backends":["UCX"]}},{"kv_connector":"MooncakeStoreConnector","kv_role":"kv_both","kv_connector_extra_config":{"cache_prefix":"bbaf60dc61fab889275a2e814889195c7","lookup_async":true}}]}}'
        - --tensor-parallel-size
        - "2"
        command:
        - vllm
        - serve
        env:
        - name: VLLM_NIXL_SIDE_CHANNEL_HOST
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: VLLM_NIXL_SIDE_CHANNEL_PORT
          value: "5600"
        - name: MOONCAKE_CONFIG_PATH
          value: /etc/mooncake/config.json
        - name: VLLM_HOST_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: PYTHONHASHSEED
          value: "0"
        - name: MC_FORCE_HCA
          value: "1"
        - name: MC_ENABLE_DEST_DEVICE_AFFINITY
          value: "1"
        - name: MC_RPC_TIMEOUT_MS
          value: "5000"
        - name: MC_RPC_CONNECT_TIMEOUT_MS
          value: "2000"
        image: registry.example.com/vllm:v1
        lifecycle:
          preStop:
            sleep:
              seconds: 5
        name: engine
        ports:
        - containerPort: 8000
          name: http
          protocol: TCP
        - containerPort: 5600
          name: transfer
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /health
            port: http
          periodSeconds: 5
          timeoutSeconds: 10
        resources:
          claims:
          - name: fabric
          requests:
            memory: 8Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 360
          httpGet:
            path: /health
            port: http
          periodSeconds: 5
          timeoutSeconds: 10
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /dev/shm
          name: shm
        - mountPath: /etc/mooncake
          name: mooncake-config
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - command:
        - fabric-probe
        - check
        image: probe:1
        name: fabric-probe
        resources:
          claims:
          - name: fabric
          limits:
            cpu: "1"
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          runAsUser: 65532
      resourceClaims:
      - name: fabric
        resourceClaimTemplateName: chat-prefill-b748342e
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: default
      terminationGracePeriodSeconds: 155
      volumes:
      - emptyDir:
          medium: Memory
        name: shm
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['fabric-dra.io/mooncake-config']
            path: config.json
        name: mooncake-config
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
    fabric-dra.io/role: prefill
  name: chat-prefill
  namespace: inference
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: engine
      fabric-dra.io/model-deployment: chat
      fabric-dra.io/role: prefill
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-decode-9b2992f6
  namespace: inference
spec:
  metadata:
    labels:
      app.kubernetes.io/managed-by: fabric-operator
      fabric-dra.io/model-deployment: chat
  spec:
    devices:
      config:
      - opaque:
          driver: fabric-dra.io
          parameters:
            apiVersion: fabric-dra.io/v1alpha1
            exportEnv:
            - mooncake
            - ucx
            kind: GrantConfig
      requests:
      - exactly:
          allocationMode: ExactCount
          count: 1
          deviceClassName: node-rdma.fabric-dra.io
        name: fabric
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    fabric-dra.io/inputs: c4e4c805ddbb2cb1
    fabric-dra.io/template: 2e0c7bb140906f9e
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
    fabric-dra.io/role: decode
  name: chat-decode
  namespace: inference
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: engine
      fabric-dra.io/model-deployment: chat
      fabric-dra.io/role: decode
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      annotations:
        fabric-dra.io/mooncake-config: '{"mode":"standalone-store","metadata_server":"P2PHANDSHAKE","master_server_address":"kvcache-pool.fabric.svc:50051","global_segment_size":0,"local_buffer_size":4294967296,"protocol":"rdma","device_name":""}'
      labels:
        app.kubernetes.io/component: engine
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/cache-prefix: bd13f23b73c8513e2f3eed23cdb60245b
        fabric-dra.io/model-deployment: chat
        fabric-dra.io/role: decode
        fabric-dra.io/role-type: decode-b4b5fe8e
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - Qwen/Qwen3-8B
        - --served-model-name
        - Qwen/Qwen3-8B
        - --host
        - 0.0.0.0
        - --port
        - "8000"
        - --shutdown-timeout
        - "120"
        - --kv-transfer-config
        - '{"kv_connector":"MultiConnector","kv_role":"kv_consumer","kv_connector_extra_config":{"connectors":[{"kv_connector":"NixlConnector","kv_role":"kv_consumer","kv_connector_extra_config":{"backends":["UCX"]}},{"kv_connector":"MooncakeStoreConnector","kv_role":"kv_consumer","kv_connector_extra_config":{"cache_prefix":"bd13f23b73c8513e2f3eed23cdb60245b","lookup_async":true}}]}}'
        command:
        - vllm
        - serve
        env:
        - name: VLLM_NIXL_SIDE_CHANNEL_HOST
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: VLLM_NIXL_SIDE_CHANNEL_PORT
          value: "5600"
        - name: MOONCAKE_CONFIG_PATH
          value: /etc/mooncake/config.json
        - name: VLLM_HOST_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: PYTHONHASHSEED
          value: "0"
        - name: MC_FORCE_HCA
          value: "1"
        - name: MC_ENABLE_DEST_DEVICE_AFFINITY
          value: "1"
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: hub
        - name: MC_RPC_TIMEOUT_MS
          value: "5000"
        - name: MC_RPC_CONNECT_TIMEOUT_MS
          value: "2000"
        image: registry.example.com/vllm:v1
        lifecycle:
          preStop:
            sleep:
              seconds: 5
        name: engine
        ports:
        - containerPort: 8000
          name: http
          protocol: TCP
        - containerPort: 5600
          name: transfer
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /health
            port: http
          periodSeconds: 5
          timeoutSeconds: 10
        resources:
          claims:
          - name: fabric
          limits:
            nvidia.com/gpu: "1"
          requests:
            cpu: "8"
            memory: 64Gi
            nvidia.com/gpu: "1"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 360
          httpGet:
            path: /health
            port: http
          periodSeconds: 5
          timeoutSeconds: 10
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /dev/shm
          name: shm
        - mountPath: /etc/mooncake
          name: mooncake-config
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - command:
        - fabric-probe
        - check
        image: probe:1
        name: fabric-probe
        resources:
          claims:
          - name: fabric
          limits:
            cpu: "1"
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          runAsUser: 65532
      resourceClaims:
      - name: fabric
        resourceClaimTemplateName: chat-decode-9b2992f6
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: default
      terminationGracePeriodSeconds: 155
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      volumes:
      - emptyDir:
          medium: Memory
        name: shm
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['fabric-dra.io/mooncake-config']
            path: config.json
        name: mooncake-config
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
    fabric-dra.io/role: decode
  name: chat-decode
  namespace: inference
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: engine
      fabric-dra.io/model-deployment: chat
      fabric-dra.io/role: decode
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-router
  namespace: inference
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-router
  namespace: inference
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-router
  namespace: inference
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: chat-router
subjects:
- kind: ServiceAccount
  name: chat-router
  namespace: inference
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    fabric-dra.io/inputs: 63cd433a669fe525
    fabric-dra.io/template: 92b2dbe6008e29f9
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-router
  namespace: inference
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: router
      fabric-dra.io/model-deployment: chat
  strategy: {}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: router
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/model-deployment: chat
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - --vllm-pd-disaggregation
        - --kv-connector
        - nixl
        - --host
        - 0.0.0.0
        - --port
        - "30000"
        - --prometheus-host
        - 0.0.0.0
        - --prometheus-port
        - "29000"
        - --service-discovery
        - --service-discovery-namespace
        - inference
        - --service-discovery-port
        - "8000"
        - --prefill-selector
        - fabric-dra.io/model-deployment=chat
        - fabric-dra.io/role-type=prefill-a153d37c
        - --decode-selector
        - fabric-dra.io/model-deployment=chat
        - fabric-dra.io/role-type=decode-b4b5fe8e
        - --health-check-interval-secs
        - "5"
        command:
        - vllm-router
        image: vllm/vllm-router:v0.1.17
        lifecycle:
          preStop:
            sleep:
              seconds: 5
        name: router
        ports:
        - containerPort: 30000
          name: http
          protocol: TCP
        - containerPort: 29000
          name: metrics
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readiness
            port: http
          periodSeconds: 5
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: chat-router
      terminationGracePeriodSeconds: 155
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat-router
  namespace: inference
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: router
      fabric-dra.io/model-deployment: chat
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: chat
  name: chat
  namespace: inference
spec:
  ports:
  - name: http
    port: 8000
    protocol: TCP
    targetPort: http
  selector:
    app.kubernetes.io/component: router
    fabric-dra.io/model-deployment: chat
