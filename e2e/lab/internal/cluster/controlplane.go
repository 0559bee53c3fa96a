package cluster

import "github.com/fabric-dra/fabric-dra/hack/tools"

// gates are the feature gates to turn on.
func (p plan) gates() []string {
	if !p.Gates {
		return nil
	}
	return p.Kubernetes.OptionalGates()
}

// process is a program that the supervisor runs.
type process struct {
	name string
	line []string
}

func etcdProcess(dir stateDir, p plan) process {
	return process{
		"etcd", []string{p.Programs["etcd"], "--data-dir", dir.path("etcd"), "--unsafe-no-fsync", "--log-level=warn"},
	}
}

func controlPlane(dir stateDir, p plan) []process {
	gates := tools.GatesOn(p.gates())
	component := func(name string, args ...string) process {
		return process{name, append([]string{p.Programs[name], "--feature-gates=" + gates}, args...)}
	}
	client := func(name string, args ...string) process {
		return component(name, append(args, "--kubeconfig", dir.path(name+".kubeconfig"), "--leader-elect=false",
			"--secure-port=0")...)
	}
	return []process{
		component("kube-apiserver",
			"--etcd-servers=http://127.0.0.1:2379",
			"--advertise-address="+routerAddress, "--secure-port=443", "--service-cluster-ip-range="+serviceCIDR,
			"--tls-cert-file", dir.path("serving.crt"), "--tls-private-key-file", dir.path("serving.key"),
			"--token-auth-file", dir.path("tokens.csv"),
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file", dir.path("signing.key"), "--service-account-signing-key-file",
			dir.path("signing.key"), "--allow-privileged", "--kubelet-preferred-address-types=InternalIP",
			"--runtime-config="+p.Kubernetes.RuntimeConfig(gates)),
		client("kube-scheduler"),
		client("kube-controller-manager",
			"--use-service-account-credentials", "--root-ca-file", dir.path("serving.crt"),
			// An emulated node under load can be slow to renew its lease.
			"--node-monitor-grace-period=5m"),
	}
}
