---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: kvcachebackends.fabric-dra.io
spec:
  group: fabric-dra.io
  names:
    kind: KVCacheBackend
    listKind: KVCacheBackendList
    plural: kvcachebackends
    shortNames:
    - kvb
    singular: kvcachebackend
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.transport.protocol
      name: Protocol
      type: string
    - jsonPath: .status.readyMembers
      name: Members
      type: integer
    - jsonPath: .status.wantedMembers
      name: Wanted
      type: integer
    - jsonPath: .status.capacity
      name: Capacity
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
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .status.conditions[?(@.type=="CacheInUse")].reason
      name: Cache
      type: string
    - jsonPath: .status.leaderAddress
      name: Leader
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'KVCacheBackend is a Mooncake store: a leader, and a member on
          each chosen node.'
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
            description: KVCacheBackendSpec describes a store.
            properties:
              allowedNamespaces:
                description: The namespaces whose ModelDeployments may bind. Unset
                  means none, and {} all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - fieldPath: .matchExpressions
                  message: use In or NotIn with values, or Exists or DoesNotExist
                    without
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && size(e.values) > 0 ? e.operator in ["In", "NotIn"]
                    : e.operator in ["Exists", "DoesNotExist"])'
              hostNetwork:
                description: Runs the members in the host's network, which some RoCE
                  stacks need.
                type: boolean
              image:
                description: Mooncake 0.3.12 or newer, with an entrypoint that runs
                  its arguments.
                maxLength: 1024
                pattern: ^\S+$
                type: string
              leader:
                description: |-
                  Workload adjusts the Pods of a leader, member set, role or router. What would undo
                  the operator's own settings is refused.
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
                  podTemplate:
                    description: |-
                      A strategic merge patch for the Pod template. The program's container is named
                      leader, member, engine or router.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              members:
                items:
                  description: MemberSet runs a member on each of a set of nodes.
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
                    capacity:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[0-9]{1,20}(\.[0-9]{1,20})?([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: The memory that each member gives to the store.
                      maxLength: 64
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: it must be a quantity between 16Mi and 1Pi, such
                          as 64Gi
                        rule: 'type(self) == int ? self >= 16777216 && self <= 1125899906842624
                          : !self.matches("[eE].{4}") && isQuantity(self) && !quantity(self).isLessThan(quantity("16Mi"))
                          && !quantity(self).isGreaterThan(quantity("1Pi"))'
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
                    hugePages:
                      description: Takes the capacity from huge pages of this size.
                      enum:
                      - 2Mi
                      - 1Gi
                      type: string
                    localBuffer:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[0-9]{1,20}(\.[0-9]{1,20})?([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: Each member's buffer for its own puts and gets;
                        256Mi by default.
                      maxLength: 64
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: it must be a quantity between 16Mi and 1Pi, such
                          as 256Mi
                        rule: 'type(self) == int ? self >= 16777216 && self <= 1125899906842624
                          : !self.matches("[eE].{4}") && isQuantity(self) && !quantity(self).isLessThan(quantity("16Mi"))
                          && !quantity(self).isGreaterThan(quantity("1Pi"))'
                    name:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeSelector:
                      additionalProperties:
                        type: string
                      type: object
                    podTemplate:
                      description: |-
                        A strategic merge patch for the Pod template. The program's container is named
                        leader, member, engine or router.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    port:
                      description: The member's REST port; 8080 by default. With hostNetwork,
                        members on one node need different ones.
                      format: int32
                      maximum: 65535
                      minimum: 1024
                      type: integer
                    tolerations:
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - capacity
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              networkPolicy:
                description: Adjusts the NetworkPolicy, which admits only the backend's
                  own Pods and the allowed namespaces.
                properties:
                  alsoFrom:
                    description: More peers that may reach every port, such as monitoring,
                      or the nodes of Pods with hostNetwork.
                    items:
                      description: |-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                        fields are allowed
                      properties:
                        ipBlock:
                          description: |-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: |-
                                cidr is a string representing the IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                              type: string
                            except:
                              description: |-
                                except is a slice of CIDRs that should not be included within an IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                Except values will be rejected if they are outside the cidr range
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                            standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the namespaces selected by namespaceSelector.
                            Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label
                            selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                            Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  enabled:
                    description: False leaves the store open to every Pod. True by
                      default.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - fieldPath: .alsoFrom
                  message: with enabled false there is no NetworkPolicy, and every
                    Pod may connect; remove one of the two
                  rule: self.?enabled.orValue(true) || !has(self.alsoFrom) || size(self.alsoFrom)
                    == 0
              ports:
                description: BackendPorts are the ports of a backend.
                properties:
                  admin:
                    description: The leader's metrics and administration; 9003 by
                      default.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  leader:
                    description: The leader's, for members and engines; 50051 by default.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  transferMax:
                    description: The highest of them; 17000 by default.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  transferMin:
                    description: The lowest of the ports that members take for their
                      peers; 15000 by default.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: transferMin to transferMax must span at least 16 ports
                    outside 32768-60999, or Mooncake ignores them
                  rule: self.?transferMax.orValue(17000) - self.?transferMin.orValue(15000)
                    >= 15 && (self.?transferMin.orValue(15000) > 60999 || self.?transferMax.orValue(17000)
                    < 32768)
                - message: leader and admin are the same port; change one
                  rule: self.?leader.orValue(50051) != self.?admin.orValue(9003)
                - message: the port leader or admin lies between transferMin and transferMax,
                    where a member could take it first; move one of them
                  rule: '[self.?leader.orValue(50051), self.?admin.orValue(9003)].all(p,
                    p < self.?transferMin.orValue(15000) || p > self.?transferMax.orValue(17000))'
              transport:
                description: The one transport of all members, and of the engines
                  that bind.
                properties:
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
                    description: 'For EFA, which does not cross zones: the zone to
                      run in. By default, that of the first Pod.'
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                required:
                - protocol
                type: object
                x-kubernetes-validations:
                - fieldPath: .deviceClassName
                  message: TCP needs no device; remove it, or set the protocol to
                    RDMA or EFA
                  rule: '!has(self.deviceClassName) || self.protocol != "TCP"'
                - fieldPath: .zone
                  message: only EFA is bound to a zone; remove it, and use a node
                    selector
                  rule: '!has(self.zone) || self.protocol == "EFA"'
            required:
            - image
            - members
            - transport
            type: object
            x-kubernetes-validations:
            - fieldPath: .members
              message: a set's port (8080 by default) lies between transferMin and
                transferMax, where a member could take it first; move one of them
              rule: self.members.map(m, m.?port.orValue(8080)).all(p, p < self.?ports.?transferMin.orValue(15000)
                || p > self.?ports.?transferMax.orValue(17000))
          status:
            description: KVCacheBackendStatus is what the operator sees of a store.
            properties:
              capacity:
                anyOf:
                - type: integer
                - type: string
                description: The sum over the ready members.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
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
              deployments:
                description: How many ModelDeployments are bound.
                format: int32
                type: integer
              leaderAddress:
                description: This and the transport are those of the last spec that
                  was applied, and what deployments bind to.
                type: string
              readyMembers:
                format: int32
                type: integer
              transport:
                description: Transport declares a fabric.
                properties:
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
                    description: 'For EFA, which does not cross zones: the zone to
                      run in. By default, that of the first Pod.'
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                required:
                - protocol
                type: object
              unservedNodes:
                description: The first 32 chosen nodes whose member cannot run.
                items:
                  description: UnservedNode says why a node has no member.
                  properties:
                    memberSet:
                      type: string
                    message:
                      type: string
                    node:
                      type: string
                    reason:
                      type: string
                  required:
                  - memberSet
                  - message
                  - node
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              used:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  What the leader has allocated of it, rounded up by at most a hundredth of the capacity. It is unset while the
                  leader does not answer.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              wantedMembers:
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
