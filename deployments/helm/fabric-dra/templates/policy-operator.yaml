{{- if .Values.operator.enabled }}
# What the schemas of KVCacheBackend and ModelDeployment cannot check. These policies only tell a user at once: the
# operator checks all of it again, and more, before it changes anything. The one exception is marked below.
#
# A policy reports only its first failing validation. So each rule yields a line for each mistake, or "", and one
# validation joins them. dyn() lets a map hold values of several types. `x[?0].hasValue() ? x : []` reads a list of
# an overlay, which may be absent or null.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-bindings
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
# Does a deployment fit its store? Transports do not mix, and an engine on the wrong one turns Ready with a dead cache.
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: fabric-dra.io/v1alpha1, kind: KVCacheBackend}
  matchConstraints:
    resourceRules:
      - {apiGroups: [fabric-dra.io], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [modeldeployments]}
  matchConditions:
    # An object that has since become wrong must still take labels and lose finalizers.
    - name: the-spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    # `params` is each backend in turn, and once null.
    - name: it-names-this-backend-or-none
      expression: >-
        object.spec.?kvCache.?backendRef.?name.orValue("") == (params == null ? "" : params.metadata.name)
  variables:
    - name: store # its protocol is "" if there is none
      expression: >-
        params != null ? dyn(params.spec.transport) : dyn(object).spec.?kvCache.?remote.orValue(dyn({"protocol": ""}))
    - name: storeUses
      expression: >-
        (params != null ? 'backend "' + params.metadata.name + '"' : "the remote store") + " uses " + variables.store.protocol
    - name: storeOnFabric
      expression: variables.store.protocol in ["RDMA", "EFA"]
    - name: transfer # the protocol from Prefill to Decode
      expression: object.spec.?transfer.?protocol.orValue(variables.store.protocol)
    - name: split
      expression: object.spec.roles.exists(r, r.?type.orValue("Both") != "Both")
    - name: fabric # the one that the roles must get, or ""
      expression: >-
        variables.storeOnFabric ? variables.store.protocol : variables.transfer == "TCP" ? "" : variables.transfer
    - name: usualClass
      expression: '"node-" + variables.fabric.lowerAscii() + ".fabric-dra.io"'
    - name: class
      expression: >-
        (variables.storeOnFabric ? variables.store.?deviceClassName : object.spec.?transfer.?deviceClassName)
        .orValue(variables.usualClass)
    - name: labels
      expression: dyn(namespaceObject).metadata.?labels.orValue({})

    - name: notAllowed
      expression: >-
        params == null || has(params.spec.allowedNamespaces) &&
          params.spec.allowedNamespaces.?matchLabels.orValue({}).all(k, v, variables.labels[?k] == optional.of(v)) &&
          params.spec.allowedNamespaces.?matchExpressions.orValue([]).all(e, (e.operator in ["In", "Exists"]) ==
            (e.key in variables.labels && (e.operator.endsWith("In") ? variables.labels[e.key] in e.values : true)))
        ? "" : 'spec.kvCache.backendRef: backend "' + params.metadata.name +
          '" does not allow this namespace; ask its administrator to add it to spec.allowedNamespaces\n'
    - name: wrongTransfer
      expression: >-
        (variables.split && variables.transfer == ""
          ? "spec.transfer.protocol: Prefill and Decode roles with no store need it; set it to RDMA, EFA or TCP\n"
        : variables.store.protocol == "" || variables.store.protocol == variables.transfer ? ""
        : variables.storeOnFabric && variables.transfer != "TCP"
          ? "spec.transfer.protocol: " + variables.storeUses + ", and a Pod gets one fabric; remove it\n"
        : variables.split && object.spec.engine.type == "SGLang" && object.spec.transfer.?connector.orValue("") != "NIXL"
          ? "spec.transfer.protocol: " + variables.storeUses +
            ", and Mooncake has one transport in a process; remove it, or set spec.transfer.connector to NIXL\n" : "") +
        (object.spec.?transfer.?deviceClassName.hasValue() &&
         (variables.transfer in ["", "TCP"] || object.spec.transfer.deviceClassName != variables.class)
          ? "spec.transfer.deviceClassName: it must be the class of a store on the fabric, and TCP needs none; remove it\n"
          : "") +
        (object.spec.?transfer.?zone.hasValue() && (variables.storeOnFabric || variables.transfer != "EFA")
          ? "spec.transfer.zone: only EFA is bound to a zone, and a store on it decides which; remove it\n" : "")
    - name: wrongRoles
      expression: >-
        object.spec.roles.transformList(i, r,
          r.?fabric.?access.orValue("None") == "None"
            ? (variables.fabric == "" ? "" :
              (variables.storeOnFabric ? variables.storeUses : "spec.transfer uses " + variables.fabric) +
              ', but role "' + r.name + '" does not ask for the fabric; set spec.roles[' + string(i) +
              "].fabric.access to Required, or " +
              (variables.storeOnFabric ? "bind a TCP store\n" : "spec.transfer.protocol to TCP\n"))
          : variables.fabric == "" && r.?size.orValue(1) == 1
            ? 'role "' + r.name + '" asks for the fabric, but neither a store nor spec.transfer declares one; ' +
              "set spec.transfer.protocol to RDMA or EFA, or spec.roles[" + string(i) + "].fabric.access to None\n"
          : has(r.fabric.alignWith) && variables.class != variables.usualClass
            ? "spec.roles[" + string(i) + "].fabric.alignWith: only the node's default group is published in parts, " +
              "and the fabric's class is " + variables.class + "; remove one of the two\n" : "").join()
    - name: mistakes
      expression: (variables.notAllowed + variables.wrongTransfer + variables.wrongRoles).trim().replace("\n", " | ")
  validations:
    - expression: variables.mistakes == ""
      # A message is one line of up to 5 KiB.
      messageExpression: >-
        size(variables.mistakes) <= 4000 ? variables.mistakes : variables.mistakes.substring(0, 4000) + " ..."
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-overlays
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
# The common mistakes in args, env and podTemplate.
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fabric-dra.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [kvcachebackends, modeldeployments]
  matchConditions:
    - name: the-spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: spec
      expression: dyn(object).spec
    - name: split
      expression: variables.spec.?roles.orValue([]).exists(r, r.?type.orValue("Both") != "Both")
    - name: transfer
      expression: variables.spec.?transfer.?protocol.orValue("")
    # The leader and member sets, or the roles and router. `main` names the program's container.
    - name: given
      expression: >-
        has(variables.spec.members)
        ? [{"at": dyn("spec.leader"), "main": dyn("leader"), "spec": dyn(variables.spec.?leader.orValue({}))}] +
          variables.spec.members.transformList(i, m,
            {"at": dyn("spec.members[" + string(i) + "]"), "main": dyn("member"), "spec": dyn(m)})
        : variables.spec.roles.transformList(i, r,
            {"at": dyn("spec.roles[" + string(i) + "]"), "main": dyn("engine"), "spec": dyn(r)}) +
          [{"at": dyn("spec.router"), "main": dyn("router"), "spec": dyn(variables.spec.?router.orValue({}))}]
    # Those that run, with their overlay's Pod spec, and whether they are on the fabric.
    - name: workloads
      expression: >-
        variables.given.map(w, w.main != "router" || variables.split, {"at": w.at, "main": w.main, "spec": w.spec,
          "pod": dyn(w.spec.?podTemplate.?spec.orValue(null)), "podAt": dyn(w.at + ".podTemplate.spec"),
          "fabric": dyn(w.main == "member" ? variables.spec.transport.protocol != "TCP"
                                           : w.spec.?fabric.?access.orValue("") == "Required")})
    - name: deviceTree # also sysfs, vLLM's store config, and whatever holds them; but not /dev/shm or /dev/hugepages
      expression: >-
        "^(/+|/*dev/*|/*dev/+(infiniband|char)(/.*)?|/*sys/*|/*sys/+(class|devices)(/.*)?|/*etc/+mooncake(/.*)?|(.*/)?[.][.]?(/.*)?)$"
    - name: covers
      expression: '" could cover the granted devices or the store''s config; remove it\n"'

    # Variables that would move Mooncake or UCX off the fabric. An engine's Mooncake is on it, unless the role has
    # the fabric for NIXL only.
    - name: wrongEnv
      expression: >-
        variables.workloads.map(w, w.fabric,
          ([{"at": w.at, "env": dyn(w.spec.?env.orValue([]))}] + (w.pod.?containers[?0].hasValue() ? w.pod.containers : [])
            .map(c, c.?name.orValue("") == w.main && c.?env[?0].hasValue(),
              {"at": dyn(w.podAt + ".containers[name=" + w.main + "]"), "env": dyn(c.env)})
          ).map(l, l.env.map(e,
            (e.name == "MC_FORCE_TCP" || e.name == "MOONCAKE_PROTOCOL" && dyn(e.?value.orValue("")) == "tcp" ||
             e.name == "MC_MS_AUTO_DISC" && dyn(e.?value.orValue("")) == "1") &&
              (w.main == "member" ||
               variables.spec.engine.type == "SGLang" && variables.split && variables.spec.?transfer.?connector.orValue("") != "NIXL" ||
               has(variables.spec.kvCache) && variables.transfer in ["", "TCP"] &&
                 (variables.spec.engine.type == "vLLM" || w.spec.?type.orValue("") != "Decode")),
            l.at + ".env: " + e.name + " would let Mooncake use TCP, where it reaches no peer on the fabric; remove it\n").join() +
          l.env.map(e, e.name == "UCX_TLS" && w.main == "engine" && variables.transfer != "TCP" &&
            type(e.?value.orValue(null)) == string && !e.value.matches("\\^|all|ib|rc|dc|ud|srd"),
            l.at + ".env: UCX_TLS must be seen to leave UCX a transport on the fabric; use a value such as rc,cuda_copy\n").join()
          ).join()).join()
    # An engine's own port or connector.
    - name: wrongArgs
      expression: >-
        variables.workloads.map(w, w.main == "engine" && has(w.spec.args), w.spec.args.transformList(i, a,
          (a == "--port" ? w.spec.args[?(i + 1)].orValue("") : a.startsWith("--port=") ? a.substring(7) : "-") in
            ["-", string(variables.spec.engine.?port.orValue(8000))]
          ? ((a.startsWith("--kv-transfer-config=") || a == "--kv-transfer-config") &&
              variables.spec.engine.type == "vLLM" && (variables.split || has(variables.spec.kvCache))
            ? w.at + ".args: the flag kv-transfer-config would undo what the operator sets from the spec; remove it\n" : "")
          : w.at + ".args: the flag port would undo what the operator sets from the spec; remove it\n").join()).join()
    - name: wrongPods
      expression: >-
        variables.workloads.map(w,
          (dyn(w.pod.?hostNetwork.orValue(false)) == true &&
           !(w.main == "member" ? variables.spec : w.spec).?hostNetwork.orValue(false)
            ? w.podAt + ".hostNetwork: an overlay may not change it; use the spec's own hostNetwork\n" : "") +
          (optional.ofNonZeroValue(w.pod.?nodeName.orValue("")).hasValue()
            ? w.podAt + ".nodeName: it would pass the scheduler by; use a node selector\n" : "") +
          (w.pod.?volumes[?0].hasValue() ? w.pod.volumes : []).map(v, v.?hostPath.?path.orValue(null)).map(p,
            p != null && p.matches(variables.deviceTree), w.podAt + ".volumes: " + strings.quote(p) + variables.covers).join()
        ).join()
    - name: wrongContainers
      expression: >-
        variables.workloads.map(w, ["containers", "initContainers"].map(kind, w.pod[?kind][?0].hasValue(), w.pod[kind].map(c,
          [ c.name == "fabric-probe" ? ": the probe is the operator's; remove it"
            : c.name != w.main && !has(c.image) ? ": it has no image; the program's own container is named " + w.main : "",

            c.name == w.main && (c.?command[?0].hasValue() || c.?args[?0].hasValue())
            ? ": an overlay may not replace the command line; use " + w.at + ".args" : "",

            c.name == w.main && w.fabric && c.?envFrom[?0].hasValue() && c.envFrom.exists(e, !has(e.prefix))
            ? ".envFrom: it could turn on a fallback to TCP unseen; give it a prefix of your own, or name each variable in " +
              w.at + ".env" : "",

            c.name == w.main && has(w.spec.gpus) && !has(w.spec.gpus.deviceClassName) &&
            null in [dyn(c.?resources.orValue(0)), dyn(c.?resources.?limits.orValue(0)),
                     dyn(c.?resources.?limits[?w.spec.gpus.?resourceName.orValue("nvidia.com/gpu")].orValue(0))]
            ? ".resources: it drops or changes the GPUs that the role asks for; remove that part" : "",

            dyn(c.?securityContext.?privileged.orValue(false)) == true ||
            c.?securityContext.?capabilities.?add[?0].hasValue() && "IPC_LOCK" in c.securityContext.capabilities.add
            ? ".securityContext: remove privileged and IPC_LOCK; the fabric comes from a claim, memlock included" : "",

            type(c.?resources.?limits.orValue(null)) == map && c.resources.limits.exists(name, amount,
              amount != null && (name.startsWith("rdma/") || name == "vpc.amazonaws.com/efa"))
            ? ".resources: remove the RDMA or EFA resource; the fabric comes from a claim" : ""
          ].map(mistake, mistake != "", w.podAt + "." + kind + "[name=" + c.name + "]" + mistake + "\n").join()
        ).join()).join()).join()
    - name: mistakes
      expression: >-
        (variables.wrongEnv + variables.wrongArgs + variables.wrongPods + variables.wrongContainers).trim().replace("\n", " | ")
  validations:
    # Only this one cannot be left to the operator. A podTemplate can be nested so deeply that the API server stores
    # it, and no client can then read the list of all objects. CEL has no recursion, so the test is repeated.
    - expression: >-
        variables.given.map(w, has(w.spec.podTemplate), w.spec.podTemplate).all(v,
          {{ repeat 16 "(type(v) != map && type(v) != list || size(v) <= 256 && v.all(k, v, " }}
          type(v) != map && type(v) != list {{ repeat 16 "))" }})
      message: a podTemplate is nested more than 16 levels deep, or has a list or mapping of more than 256 entries; shorten it
    - expression: variables.mistakes == ""
      messageExpression: >-
        size(variables.mistakes) <= 4000 ? variables.mistakes : variables.mistakes.substring(0, 4000) + " ..."
      message: args, env or a podTemplate have mistakes; `kubectl fabric render` lists them
{{- range $name, $policy := dict "bindings" "bindings" "no-backend" "bindings" "overlays" "overlays" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-{{ $name }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  policyName: fabric-dra-{{ $policy }}
  validationActions: [Deny]
  {{- if eq $name "bindings" }}
  # A backend that does not exist yet is the operator's to report.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}
{{- end }}
