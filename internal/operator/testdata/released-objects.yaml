apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: leader
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: old
  name: kvcache-old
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
    fabric-dra.io/backend: old
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: leader
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: old
  name: kvcache-old
  namespace: fabric
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: leader
      fabric-dra.io/backend: old
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: leader
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/backend: old
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - mooncake_master
        - --rpc_port=50051
        - --metrics_port=9003
        image: store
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
    fabric-dra.io/backend: old
  name: kvcache-old-all-rdma-1e873a3e
  namespace: fabric
spec:
  metadata:
    labels:
      app.kubernetes.io/managed-by: fabric-operator
      fabric-dra.io/backend: old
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
  labels:
    app.kubernetes.io/component: member
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/backend: old
    fabric-dra.io/member-set: all
    fabric-dra.io/protocol: rdma
  name: kvcache-old-all-rdma
  namespace: fabric
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: member
      fabric-dra.io/backend: old
      fabric-dra.io/member-set: all
      fabric-dra.io/protocol: rdma
  template:
    metadata:
      labels:
        app.kubernetes.io/component: member
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/backend: old
        fabric-dra.io/member-set: all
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
          value: kvcache-old.fabric.svc:50051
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
          value: "1073741824"
        - name: MOONCAKE_LOCAL_BUFFER_SIZE
          value: "268435456"
        - name: MC_ENABLE_DEST_DEVICE_AFFINITY
          value: "1"
        image: store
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
            memory: 1792Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      initContainers:
      - args:
        - --min-memlock=1280Mi
        command:
        - fabric-probe
        - check
        image: probe:0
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
        resourceClaimTemplateName: kvcache-old-all-rdma-1e873a3e
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: default
  updateStrategy: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
  name: old-prefill-781e84aa
  namespace: default
spec:
  metadata:
    labels:
      app.kubernetes.io/managed-by: fabric-operator
      fabric-dra.io/model-deployment: old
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
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
    fabric-dra.io/role: prefill
  name: old-prefill
  namespace: default
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: engine
      fabric-dra.io/model-deployment: old
      fabric-dra.io/role: prefill
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      annotations:
        sglang.ai/bootstrap-port: "8998"
      labels:
        app.kubernetes.io/component: engine
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/model-deployment: old
        fabric-dra.io/role: prefill
        fabric-dra.io/role-type: prefill
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --model-path
        - org/model
        - --served-model-name
        - org/model
        - --host
        - 0.0.0.0
        - --port
        - "8000"
        - --page-size
        - "64"
        - --enable-hierarchical-cache
        - --hicache-storage-backend
        - mooncake
        - --hicache-storage-backend-extra-config
        - '{"extra_backend_tag":"md1e29ac04d01ebbb"}'
        - --disaggregation-mode
        - prefill
        - --disaggregation-transfer-backend
        - mooncake
        - --disaggregation-bootstrap-port
        - "8998"
        command:
        - python3
        - -m
        - sglang.launch_server
        env:
        - name: MOONCAKE_MASTER
          value: kvcache-old.fabric.svc:50051
        - name: MOONCAKE_LOCAL_HOSTNAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: MOONCAKE_TE_META_DATA_SERVER
          value: P2PHANDSHAKE
        - name: MOONCAKE_GLOBAL_SEGMENT_SIZE
          value: "0"
        - name: MOONCAKE_CHECK_SERVER
          value: "true"
        - name: MOONCAKE_PROTOCOL
          value: rdma
        - name: MC_FORCE_HCA
          value: "1"
        - name: MC_ENABLE_DEST_DEVICE_AFFINITY
          value: "1"
        image: engine
        name: engine
        ports:
        - containerPort: 8000
          name: http
          protocol: TCP
        - containerPort: 8998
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
      enableServiceLinks: false
      initContainers:
      - command:
        - fabric-probe
        - check
        image: probe:0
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
        resourceClaimTemplateName: old-prefill-781e84aa
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: default
      volumes:
      - emptyDir:
          medium: Memory
        name: shm
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
  name: old-decode-781e84aa
  namespace: default
spec:
  metadata:
    labels:
      app.kubernetes.io/managed-by: fabric-operator
      fabric-dra.io/model-deployment: old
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
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
    fabric-dra.io/role: decode
  name: old-decode
  namespace: default
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: engine
      fabric-dra.io/model-deployment: old
      fabric-dra.io/role: decode
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: engine
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/model-deployment: old
        fabric-dra.io/role: decode
        fabric-dra.io/role-type: decode
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --model-path
        - org/model
        - --served-model-name
        - org/model
        - --host
        - 0.0.0.0
        - --port
        - "8000"
        - --page-size
        - "64"
        - --disaggregation-mode
        - decode
        - --disaggregation-transfer-backend
        - mooncake
        - --disaggregation-bootstrap-port
        - "8998"
        command:
        - python3
        - -m
        - sglang.launch_server
        env:
        - name: MOONCAKE_PROTOCOL
          value: rdma
        - name: MC_FORCE_HCA
          value: "1"
        - name: MC_ENABLE_DEST_DEVICE_AFFINITY
          value: "1"
        image: engine
        name: engine
        ports:
        - containerPort: 8000
          name: http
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
      enableServiceLinks: false
      initContainers:
      - command:
        - fabric-probe
        - check
        image: probe:0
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
        resourceClaimTemplateName: old-decode-781e84aa
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: default
      volumes:
      - emptyDir:
          medium: Memory
        name: shm
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
  name: old-router
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
  name: old-router
  namespace: default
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
    fabric-dra.io/model-deployment: old
  name: old-router
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: old-router
subjects:
- kind: ServiceAccount
  name: old-router
  namespace: default
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: router
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
  name: old-router
  namespace: default
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: router
      fabric-dra.io/model-deployment: old
  strategy: {}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: router
        app.kubernetes.io/managed-by: fabric-operator
        fabric-dra.io/model-deployment: old
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - --pd-disaggregation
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
        - default
        - --service-discovery-port
        - "8000"
        - --prefill-selector
        - fabric-dra.io/model-deployment=old
        - fabric-dra.io/role-type=prefill
        - --decode-selector
        - fabric-dra.io/model-deployment=old
        - fabric-dra.io/role-type=decode
        image: lmsysorg/sgl-model-gateway:v0.3.2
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
            path: /health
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
      serviceAccountName: old-router
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: fabric-operator
    fabric-dra.io/model-deployment: old
  name: old
  namespace: default
spec:
  ports:
  - name: http
    port: 8000
    protocol: TCP
    targetPort: http
  selector:
    app.kubernetes.io/component: router
    fabric-dra.io/model-deployment: old
