package cluster

import (
	"context"
	"net"
	"strings"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const clusterDomain = "cluster.local"

// serveDNS stands in for a cluster's DNS: it knows the IPv4 addresses of Services, and forwards nothing.
func serveDNS(ctx context.Context, dir stateDir) error {
	client, err := connect(dir.path("kube-scheduler.kubeconfig"))
	if err != nil {
		return err
	}
	return dns.ListenAndServe(routerAddress+":53", "udp", dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		reply.Authoritative, reply.RecursionAvailable = true, true
		defer func() { _ = w.WriteMsg(reply) }()

		question := query.Question[0]
		local, inCluster := strings.CutSuffix(question.Name, ".svc."+clusterDomain+".")
		name, namespace, _ := strings.Cut(local, ".")
		if !inCluster {
			return
		}
		services, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil || len(services.Items) == 0 {
			return
		}
		if reply.Rcode = dns.RcodeSuccess; question.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(services.Items[0].Spec.ClusterIP)}}
		}
	}))
}
