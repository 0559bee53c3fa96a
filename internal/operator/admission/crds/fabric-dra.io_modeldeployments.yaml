---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: modeldeployments.fabric-dra.io
spec:
  group: fabric-dra.io
  names:
    kind: ModelDeployment
    listKind: ModelDeploymentList
    plural: modeldeployments
    shortNames:
    - mdep
    singular: modeldeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.model.name
      name: Model
      type: string
    - jsonPath: .spec.engine.type
      name: Engine
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="FabricReady")].reason
      name: Fabric
      type: string
    - jsonPath: .status.conditions[?(@.type=="FabricInUse")].status
      name: InUse
      type: string
    - jsonPath: .status.conditions[?(@.type=="CacheInUse")].status
      name: Cache
      priority: 1
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ModelDeployment is the engines that serve one model, and a router
          where their roles need one.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ModelDeploymentSpec describes the engines.
            properties:
              engine:
                description: Engine is the program of every role.
                properties:
                  image:
                    description: Image is a container image's reference.
                    maxLength: 1024
                    pattern: ^\S+$
                    type: string
                  port:
                    description: The engines' own port; 8000 by default.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  type:
                    description: EngineType is an inference engine.
                    enum:
                    - vLLM
                    - SGLang
                    type: string
                required:
                - image
                - type
                type: object
              kvCache:
                description: The store that the engines share KV blocks through.
                properties:
                  backendRef:
                    description: BackendRef names a KVCacheBackend.
                    properties:
                      name:
                        description: ObjectName is the name of another object.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  hostBuffer:
                    allOf:
                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    - pattern: ^[0-9]{1,20}(\.[0-9]{1,20})?([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      The host memory that an engine pins for each GPU, to stage blocks in: 4Gi by default for vLLM. SGLang
                      by default takes twice the GPU's KV memory, and needs more than once that.
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: it must be a quantity between 16Mi and 1Ti, such as
                        4Gi
                      rule: 'type(self) == int ? self >= 16777216 && self <= 1099511627776
                        : !self.matches("[eE].{4}") && isQuantity(self) && !quantity(self).isLessThan(quantity("16Mi"))
                        && !quantity(self).isGreaterThan(quantity("1Ti"))'
                  remote:
                    description: A Mooncake store that this operator does not run.
                    properties:
                      address:
                        description: host:port of the leader.
                        maxLength: 300
                        pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9A-Fa-f:.]+\]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                        type: string
                      deviceClassName:
                        description: The class that Pods claim; node-rdma.fabric-dra.io
                          or node-efa.fabric-dra.io by default.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      protocol:
                        description: Protocol is how KV blocks travel. Two sides with
                          different protocols cannot exchange any.
                        enum:
                        - TCP
                        - RDMA
                        - EFA
                        type: string
                      zone:
                        description: 'For EFA, which does not cross zones: the zone
                          to run in. By default, that of the first Pod.'
                        maxLength: 63
                        pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                        type: string
                    required:
                    - address
                    - protocol
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .deviceClassName
                      message: TCP needs no device; remove it, or set the protocol
                        to RDMA or EFA
                      rule: '!has(self.deviceClassName) || self.protocol != "TCP"'
                    - fieldPath: .zone
                      message: only EFA is bound to a zone; remove it, and use a node
                        selector
                      rule: '!has(self.zone) || self.protocol == "EFA"'
                  sharedKey:
                    description: |-
                      Lets deployments with the same key share blocks although their weights are mounted differently, or in other
                      namespaces. It is your word that the weights are the same. Engines with other images, arguments or GPUs never
                      share.
                    maxLength: 253
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of backendRef and remote
                  rule: has(self.backendRef) != has(self.remote)
              model:
                description: Model says what is served.
                properties:
                  kvDtype:
                    description: The engine's --kv-cache-dtype.
                    maxLength: 32
                    pattern: ^[a-z0-9][a-z0-9_]*$
                    type: string
                  name:
                    description: What clients ask for and, without a volume, what
                      is fetched from the hub.
                    maxLength: 512
                    pattern: ^[^-\x00-\x20][^\x00-\x1f]*$
                    type: string
                  revision:
                    description: The hub's branch, tag or commit. With a volume it
                      is only a name for the weights that the volume now holds.
                    maxLength: 256
                    pattern: ^[^-\x00-\x20][^\x00-\x1f]*$
                    type: string
                  volume:
                    description: Holds the weights.
                    properties:
                      csi:
                        description: Represents a source location of a volume to mount,
                          managed by an external CSI driver
                        properties:
                          driver:
                            description: |-
                              driver is the name of the CSI driver that handles this volume.
                              Consult with your admin for the correct name as registered in the cluster.
                            type: string
                          fsType:
                            description: |-
                              fsType to mount. Ex. "ext4", "xfs", "ntfs".
                              If not provided, the empty value is passed to the associated CSI driver
                              which will determine the default filesystem to apply.
                            type: string
                          nodePublishSecretRef:
                            description: |-
                              nodePublishSecretRef is a reference to the secret object containing
                              sensitive information to pass to the CSI driver to complete the CSI
                              NodePublishVolume and NodeUnpublishVolume calls.
                              This field is optional, and  may be empty if no secret is required. If the
                              secret object contains more than one secret, all secret references are passed.
                            properties:
                              name:
                                default: ""
                                description: |-
                                  Name of the referent.
                                  This field is effectively required, but due to backwards compatibility is
                                  allowed to be empty. Instances of this type with an empty value here are
                                  almost certainly wrong.
                                  More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                          readOnly:
                            description: |-
                              readOnly specifies a read-only configuration for the volume.
                              Defaults to false (read/write).
                            type: boolean
                          volumeAttributes:
                            additionalProperties:
                              type: string
                            description: |-
                              volumeAttributes stores driver-specific properties that are passed to the CSI
                              driver. Consult your driver's documentation for supported values.
                            type: object
                        required:
                        - driver
                        type: object
                      hostPath:
                        description: |-
                          Represents a host path mapped into a pod.
                          Host path volumes do not support ownership management or SELinux relabeling.
                        properties:
                          path:
                            description: |-
                              path of the directory on the host.
                              If the path is a symlink, it will follow the link to the real path.
                              More info: https://kubernetes.io/docs/concepts/storage/volumes#hostpath
                            type: string
                          type:
                            description: |-
                              type for HostPath Volume
                              Defaults to ""
                              More info: https://kubernetes.io/docs/concepts/storage/volumes#hostpath
                            type: string
                        required:
                        - path
                        type: object
                      image:
                        description: ImageVolumeSource represents a image volume resource.
                        properties:
                          pullPolicy:
                            description: |-
                              Policy for pulling OCI objects. Possible values are:
                              Always: the kubelet always attempts to pull the reference. Container creation will fail If the pull fails.
                              Never: the kubelet never pulls the reference and only uses a local image or artifact. Container creation will fail if the reference isn't present.
                              IfNotPresent: the kubelet pulls if the reference isn't already present on disk. Container creation will fail if the reference isn't present and the pull fails.
                              Defaults to Always if :latest tag is specified, or IfNotPresent otherwise.
                            type: string
                          reference:
                            description: |-
                              Required: Image or artifact reference to be used.
                              Behaves in the same way as pod.spec.containers[*].image.
                              Pull secrets will be assembled in the same way as for the container image by looking up node credentials, SA image pull secrets, and pod spec image pull secrets.
                              More info: https://kubernetes.io/docs/concepts/containers/images
                              This field is optional to allow higher level config management to default or override
                              container images in workload controllers like Deployments and StatefulSets.
                            type: string
                        type: object
                      nfs:
                        description: |-
                          Represents an NFS mount that lasts the lifetime of a pod.
                          NFS volumes do not support ownership management or SELinux relabeling.
                        properties:
                          path:
                            description: |-
                              path that is exported by the NFS server.
                              More info: https://kubernetes.io/docs/concepts/storage/volumes#nfs
                            type: string
                          readOnly:
                            description: |-
                              readOnly here will force the NFS export to be mounted with read-only permissions.
                              Defaults to false.
                              More info: https://kubernetes.io/docs/concepts/storage/volumes#nfs
                            type: boolean
                          server:
                            description: |-
                              server is the hostname or IP address of the NFS server.
                              More info: https://kubernetes.io/docs/concepts/storage/volumes#nfs
                            type: string
                        required:
                        - path
                        - server
                        type: object
                      persistentVolumeClaim:
                        description: |-
                          PersistentVolumeClaimVolumeSource references the user's PVC in the same namespace.
                          This volume finds the bound PV and mounts that volume for the pod. A
                          PersistentVolumeClaimVolumeSource is, essentially, a wrapper around another
                          type of volume that is owned by someone else (the system).
                        properties:
                          claimName:
                            description: |-
                              claimName is the name of a PersistentVolumeClaim in the same namespace as the pod using this volume.
                              More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#persistentvolumeclaims
                            type: string
                          readOnly:
                            description: |-
                              readOnly Will force the ReadOnly setting in VolumeMounts.
                              Default false.
                            type: boolean
                        required:
                        - claimName
                        type: object
                      subPath:
                        description: The model's folder in the volume.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: it must be a relative path inside the volume
                          rule: '!self.matches("^/|(^|/)[.][.](/|$)")'
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of persistentVolumeClaim, hostPath,
                        nfs, csi and image
                      rule: '[has(self.persistentVolumeClaim), has(self.hostPath),
                        has(self.nfs), has(self.csi), has(self.image)].exists_one(given,
                        given)'
                required:
                - name
                type: object
              roles:
                description: Either roles of type Both, or of types Prefill and Decode.
                items:
                  description: Role is a set of like engines.
                  properties:
                    args:
                      description: More arguments for the program. Each stays one
                        argument, exactly as written.
                      items:
                        maxLength: 16384
                        type: string
                      maxItems: 128
                      type: array
                      x-kubernetes-list-type: atomic
                    env:
                      description: More variables, as in a container.
                      items:
                        description: EnvVar represents an environment variable present
                          in a Container.
                        properties:
                          name:
                            description: |-
                              Name of the environment variable.
                              May consist of any printable ASCII characters except '='.
                            type: string
                          value:
                            description: |-
                              Variable references $(VAR_NAME) are expanded
                              using the previously defined environment variables in the container and
                              any service environment variables. If a variable cannot be resolved,
                              the reference in the input string will be unchanged. Double $$ are reduced
                              to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                              "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                              Escaped references will never be expanded, regardless of whether the variable
                              exists or not.
                              Defaults to "".
                            type: string
                          valueFrom:
                            description: Source for the environment variable's value.
                              Cannot be used if value is not empty.
                            properties:
                              configMapKeyRef:
                                description: Selects a key of a ConfigMap.
                                properties:
                                  key:
                                    description: |-
                                      The key to select from the ConfigMap's Data field.
                                      Keys in the BinaryData field are not currently propagated to container env vars.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the ConfigMap or
                                      its key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                              fieldRef:
                                description: |-
                                  Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                  spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                properties:
                                  apiVersion:
                                    description: Version of the schema the FieldPath
                                      is written in terms of, defaults to "v1".
                                    type: string
                                  fieldPath:
                                    description: Path of the field to select in the
                                      specified API version.
                                    type: string
                                required:
                                - fieldPath
                                type: object
                                x-kubernetes-map-type: atomic
                              fileKeyRef:
                                description: |-
                                  FileKeyRef selects a key of the env file.
                                  Requires the EnvFiles feature gate to be enabled.
                                properties:
                                  key:
                                    description: |-
                                      The key within the env file. An invalid key will prevent the pod from starting.
                                      The keys defined within a source may consist of any printable ASCII characters except '='.
                                      During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                    type: string
                                  optional:
                                    default: false
                                    description: |-
                                      Specify whether the file or its key must be defined. If the file or key
                                      does not exist, then the env var is not published.
                                      If optional is set to true and the specified key does not exist,
                                      the environment variable will not be set in the Pod's containers.

                                      If optional is set to false and the specified key does not exist,
                                      an error will be returned during Pod creation.
                                    type: boolean
                                  path:
                                    description: |-
                                      The path within the volume from which to select the file.
                                      Must be relative and may not contain the '..' path or start with '..'.
                                    type: string
                                  volumeName:
                                    description: The name of the volume mount containing
                                      the env file.
                                    type: string
                                required:
                                - key
                                - path
                                - volumeName
                                type: object
                                x-kubernetes-map-type: atomic
                              resourceFieldRef:
                                description: |-
                                  Selects a resource of the container: only resources limits and requests
                                  (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                properties:
                                  containerName:
                                    description: 'Container name: required for volumes,
                                      optional for env vars'
                                    type: string
                                  divisor:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Specifies the output format of the
                                      exposed resources, defaults to "1"
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    description: 'Required: resource to select'
                                    type: string
                                required:
                                - resource
                                type: object
                                x-kubernetes-map-type: atomic
                              secretKeyRef:
                                description: Selects a key of a secret in the pod's
                                  namespace
                                properties:
                                  key:
                                    description: The key of the secret to select from.  Must
                                      be a valid secret key.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the Secret or its
                                      key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                        required:
                        - name
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      x-kubernetes-validations:
                      - message: a divisor must be 1 with a unit, such as 1Mi
                        rule: self.all(e, !e.?valueFrom.?resourceFieldRef.?divisor.hasValue()
                          || e.valueFrom.resourceFieldRef.divisor in [0, 1] || e.valueFrom.resourceFieldRef.divisor
                          in ["0", "1", "1m", "1k", "1M", "1G", "1T", "1P", "1E",
                          "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"])
                    fabric:
                      description: RoleFabric asks for the fabric.
                      properties:
                        access:
                          description: None by default.
                          enum:
                          - None
                          - Required
                          type: string
                        alignWith:
                          description: Gives the role the adapters nearest its GPUs,
                            and not all of the node's. It needs gpus.deviceClassName.
                          enum:
                          - PCIeRoot
                          - NUMANode
                          type: string
                        onFailure:
                          description: |-
                            What becomes of an engine whose adapter has failed. With Unready, the default, it gets no requests until the link
                            is back; with Restart it is also replaced; with Ignore it is only reported. A change restarts no Pod.
                          enum:
                          - Unready
                          - Restart
                          - Ignore
                          type: string
                      type: object
                    gpus:
                      description: GPUs are those of each of a role's Pods.
                      properties:
                        count:
                          format: int32
                          maximum: 31
                          minimum: 1
                          type: integer
                        deviceClassName:
                          description: A DRA class.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        resourceName:
                          description: An extended resource; nvidia.com/gpu if neither
                            this nor deviceClassName is set.
                          maxLength: 317
                          pattern: ^[a-z0-9][-a-z0-9.]*/[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: it is no GPU; the fabric comes from a claim
                            rule: '!self.startsWith("rdma/") && self != "vpc.amazonaws.com/efa"'
                      required:
                      - count
                      type: object
                      x-kubernetes-validations:
                      - message: set resourceName or deviceClassName, not both
                        rule: '!has(self.resourceName) || !has(self.deviceClassName)'
                    hostNetwork:
                      type: boolean
                    name:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: it is the router's; choose another
                        rule: self != "router"
                    podTemplate:
                      description: |-
                        A strategic merge patch for the Pod template. The program's container is named
                        leader, member, engine or router.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    replicas:
                      description: If unset, the role starts with one, and an autoscaler
                        may scale its Deployment or LeaderWorkerSet.
                      format: int32
                      maximum: 100000
                      minimum: 0
                      type: integer
                    size:
                      description: |-
                        The Pods of one replica, 1 by default. With more, the role is a LeaderWorkerSet, and the model is split over all
                        their GPUs.
                      format: int32
                      maximum: 256
                      minimum: 1
                      type: integer
                    strategy:
                      description: |-
                        As in a Deployment. By default a quarter of the Pods are replaced at a time, and none is added, so no spare GPU
                        is needed.
                      properties:
                        rollingUpdate:
                          description: |-
                            Rolling update config params. Present only if DeploymentStrategyType =
                            RollingUpdate.
                          properties:
                            maxSurge:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                The maximum number of pods that can be scheduled above the desired number of
                                pods.
                                Value can be an absolute number (ex: 5) or a percentage of desired pods (ex: 10%).
                                This can not be 0 if MaxUnavailable is 0.
                                Absolute number is calculated from percentage by rounding up.
                                Defaults to 25%.
                                Example: when this is set to 30%, the new ReplicaSet can be scaled up immediately when
                                the rolling update starts, such that the total number of old and new pods do not exceed
                                130% of desired pods. Once old pods have been killed,
                                new ReplicaSet can be scaled up further, ensuring that total number of pods running
                                at any time during the update is at most 130% of desired pods.
                              x-kubernetes-int-or-string: true
                            maxUnavailable:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                The maximum number of pods that can be unavailable during the update.
                                Value can be an absolute number (ex: 5) or a percentage of desired pods (ex: 10%).
                                Absolute number is calculated from percentage by rounding down.
                                This can not be 0 if MaxSurge is 0.
                                Defaults to 25%.
                                Example: when this is set to 30%, the old ReplicaSet can be scaled down to 70% of desired pods
                                immediately when the rolling update starts. Once new pods are ready, old ReplicaSet
                                can be scaled down further, followed by scaling up the new ReplicaSet, ensuring
                                that the total number of pods available at all times during the update is at
                                least 70% of desired pods.
                              x-kubernetes-int-or-string: true
                          type: object
                        type:
                          description: Type of deployment. Can be "Recreate" or "RollingUpdate".
                            Default is RollingUpdate.
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .rollingUpdate.maxSurge
                        message: it must be a number of Pods or a percentage
                        rule: '!self.?rollingUpdate.?maxSurge.hasValue() || (type(self.rollingUpdate.maxSurge)
                          == int ? self.rollingUpdate.maxSurge >= 0 && self.rollingUpdate.maxSurge
                          < 1000000 : self.rollingUpdate.maxSurge.endsWith("%"))'
                      - fieldPath: .rollingUpdate.maxUnavailable
                        message: it must be a number of Pods or a percentage
                        rule: '!self.?rollingUpdate.?maxUnavailable.hasValue() ||
                          (type(self.rollingUpdate.maxUnavailable) == int ? self.rollingUpdate.maxUnavailable
                          >= 0 && self.rollingUpdate.maxUnavailable < 1000000 : self.rollingUpdate.maxUnavailable.endsWith("%"))'
                    topology:
                      description: RoleTopology says where the Pods of one replica
                        run.
                      properties:
                        requiredLevel:
                          description: |-
                            A node label, such as topology.k8s.aws/network-node-layer-3. All Pods of a replica run on nodes with one value of
                            it.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                      type: object
                    type:
                      description: Both by default.
                      enum:
                      - Prefill
                      - Decode
                      - Both
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .fabric.alignWith
                    message: it needs fabric.access Required and GPUs from a DRA class;
                      set the role's gpus.deviceClassName, or remove it
                    rule: '!self.?fabric.?alignWith.hasValue() || self.fabric.?access.orValue("None")
                      == "Required" && self.?gpus.?deviceClassName.hasValue()'
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: use either roles of type Both, or at least one Prefill
                    and one Decode
                  rule: self.all(r, r.?type.orValue("Both") == "Both") || ["Prefill",
                    "Decode", "Both"].all(t, self.exists(r, r.?type.orValue("Both")
                    == t) == (t != "Both"))
              router:
                description: For Prefill and Decode roles.
                properties:
                  args:
                    description: More arguments for the program. Each stays one argument,
                      exactly as written.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: More variables, as in a container.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: |-
                                    The key to select from the ConfigMap's Data field.
                                    Keys in the BinaryData field are not currently propagated to container env vars.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    maxItems: 128
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: a divisor must be 1 with a unit, such as 1Mi
                      rule: self.all(e, !e.?valueFrom.?resourceFieldRef.?divisor.hasValue()
                        || e.valueFrom.resourceFieldRef.divisor in [0, 1] || e.valueFrom.resourceFieldRef.divisor
                        in ["0", "1", "1m", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki",
                        "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"])
                  image:
                    description: The engine's stock router by default.
                    maxLength: 1024
                    pattern: ^\S+$
                    type: string
                  podTemplate:
                    description: |-
                      A strategic merge patch for the Pod template. The program's container is named
                      leader, member, engine or router.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    description: If unset, it starts with one, and an autoscaler may
                      scale its Deployment.
                    format: int32
                    maximum: 100000
                    minimum: 0
                    type: integer
                type: object
              transfer:
                description: How blocks go from Prefill to Decode; or, with no store,
                  which fabric the roles get.
                properties:
                  connector:
                    description: NIXL for vLLM and Mooncake for SGLang by default.
                    enum:
                    - Mooncake
                    - NIXL
                    type: string
                  crossRail:
                    description: |-
                      Your word that each RDMA adapter can reach every other, and not only those of its own rail. Without it, alignWith
                      has no effect on the role that takes transfers, or on one whose size is above 1.
                    type: boolean
                  deviceClassName:
                    description: The store's class by default, else that of the protocol.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  port:
                    description: Where engines find each other; by default 5600 for
                      vLLM and 8998 for SGLang.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  protocol:
                    description: The store's by default.
                    enum:
                    - TCP
                    - RDMA
                    - EFA
                    type: string
                  zone:
                    description: 'For EFA, if the store is not on it: the zone to
                      run in. By default, that of the first Pod.'
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                type: object
            required:
            - engine
            - model
            - roles
            type: object
            x-kubernetes-validations:
            - fieldPath: .transfer.connector
              message: with Mooncake, vLLM's router would serve requests without transferring
                any block; use NIXL
              rule: self.roles.all(r, r.?type.orValue("Both") == "Both") || self.engine.type
                != "vLLM" || self.?transfer.?connector.orValue("NIXL") == "NIXL"
            - fieldPath: .transfer.port
              message: it is the same as spec.engine.port; change one
              rule: 'self.roles.all(r, r.?type.orValue("Both") == "Both") || self.engine.?port.orValue(8000)
                != self.?transfer.?port.orValue(self.engine.type == "vLLM" ? 5600
                : 8998)'
          status:
            description: ModelDeploymentStatus is what the operator sees of the engines.
            properties:
              binding:
                description: The backend as the engines were configured for it, which
                  may since have changed.
                properties:
                  address:
                    description: host:port of the leader.
                    maxLength: 300
                    pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9A-Fa-f:.]+\]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                    type: string
                  backend:
                    type: string
                  deviceClassName:
                    description: The class that Pods claim; node-rdma.fabric-dra.io
                      or node-efa.fabric-dra.io by default.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  observedGeneration:
                    description: The deployment's metadata.generation at that time.
                    format: int64
                    type: integer
                  protocol:
                    description: Protocol is how KV blocks travel. Two sides with
                      different protocols cannot exchange any.
                    enum:
                    - TCP
                    - RDMA
                    - EFA
                    type: string
                  zone:
                    description: 'For EFA, which does not cross zones: the zone to
                      run in. By default, that of the first Pod.'
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                required:
                - address
                - backend
                - observedGeneration
                - protocol
                type: object
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hostNetwork:
                description: True while one of the Pods has hostNetwork, which the
                  backend's NetworkPolicy must allow for.
                type: boolean
              roles:
                items:
                  description: RoleStatus is the state of a role.
                  properties:
                    deployment:
                      description: What an autoscaler names, for a role of size 1.
                      type: string
                    leaderWorkerSet:
                      description: What an autoscaler names, for a larger one.
                      type: string
                    name:
                      type: string
                    outOfService:
                      description: How many of the replicas get no requests, since
                        an adapter has failed.
                      format: int32
                      type: integer
                    readyReplicas:
                      format: int32
                      type: integer
                    replicas:
                      format: int32
                      type: integer
                  required:
                  - name
                  - readyReplicas
                  - replicas
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              url:
                description: Of the Service for clients.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
