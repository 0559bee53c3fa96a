package admission

import (
	"fmt"
	"slices"

	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func backendPolicy() policy {
	leader := workload("object.spec.?leader.orValue({})", "spec.leader", render.Leader, "false", "rpc-port", "port", "metrics-port", "config-path", "flagfile")
	member := workload("m", "spec.members[{{i}}]", render.Member, `object.spec.transport.protocol != "TCP"`, "port", "config", "define", "D")
	return policy{
		name:     "kvcachebackends",
		resource: "kvcachebackends",
		variables: append(workloadVariables("["+leader+"] + object.spec.members.transformList(i, m, "+member+")"),
			variable{Name: "low", Expression: fmt.Sprintf("object.spec.?ports.?transferMin.orValue(%d)", render.DefaultTransferMin)},
			variable{Name: "high", Expression: fmt.Sprintf("object.spec.?ports.?transferMax.orValue(%d)", render.DefaultTransferMax)},
			variable{Name: "fixedPorts", Expression: fmt.Sprintf(`[object.spec.?ports.?leader.orValue(%d), object.spec.?ports.?admin.orValue(%d)] +
				object.spec.members.map(m, m.?port.orValue(%d))`, render.DefaultLeaderPort, render.DefaultAdminPort, render.DefaultMemberPort)}),
		rules: slices.Concat(transportRules("object.spec.transport", "spec.transport"), []rule{
			forEach(`variables.given.filter(w, w.container == "`+render.Member+`")`, "w", refuseEach(list("capacity", "localBuffer"), "field",
				`field in w.value && [quantity(string(w.value[field]))].exists(q, q.isLessThan(quantity("16Mi")) || q.isGreaterThan(quantity("1Pi")))`,
				"{{w.path}}.{{field}}: it must be a quantity between 16Mi and 1Pi, such as 64Gi")),
			refuse("variables.high - variables.low < 15 || variables.low <= 60999 && variables.high >= 32768",
				"spec.ports: transferMin to transferMax must span at least 16 ports outside 32768-60999, or Mooncake ignores them"),
			refuse("variables.fixedPorts[0] == variables.fixedPorts[1]", "spec.ports: leader and admin are the same port; change one"),
			refuseEach("variables.fixedPorts", "p", "p >= variables.low && p <= variables.high",
				"spec.ports: the port {{p}} lies between transferMin and transferMax, where a member could take it first; move one of them"),
			refuse(`object.spec.?hostNetwork.orValue(false) && has(object.spec.networkPolicy) && size(object.spec.networkPolicy.?alsoFrom.orValue([])) == 0`,
				"spec.networkPolicy: members with hostNetwork reach the leader from their nodes' addresses; list those in alsoFrom"),
			refuseEach("object.spec.?allowedNamespaces.?matchExpressions.orValue([])", "e",
				`!(e.operator in (size(e.?values.orValue([])) > 0 ? ["In", "NotIn"] : ["Exists", "DoesNotExist"]))`,
				"spec.allowedNamespaces.matchExpressions: use In or NotIn with values, or Exists or DoesNotExist without"),
		}, workloadRules()),
	}
}

func transportRules(transport, path string) []rule {
	return []rule{
		refuse(fmt.Sprintf(`has(%s.deviceClassName) && %[1]s.protocol == "TCP"`, transport),
			path+".deviceClassName: TCP needs no device; remove it, or set the protocol to RDMA or EFA"),
		refuse(fmt.Sprintf(`has(%s.zone) && %[1]s.protocol != "EFA"`, transport),
			path+".zone: only EFA is bound to a zone; remove it, and use a node selector"),
	}
}
