package cluster

import (
	"context"
	"net"
	"strings"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

const clusterDomain = "cluster.local"

// serveDNS stands in for a cluster's DNS: it knows the IPv4 addresses of Services and of their named Pods, and forwards
// nothing.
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
		address := net.ParseIP(lookUp(ctx, client, strings.Split(local, ".")))
		if !inCluster || address == nil {
			return
		}
		reply.Rcode = dns.RcodeSuccess
		if question.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: address}}
		}
	}))
}

// lookUp takes SERVICE.NAMESPACE or POD.SERVICE.NAMESPACE.
func lookUp(ctx context.Context, client kubernetes.Interface, names []string) string {
	if len(names) != 2 && len(names) != 3 {
		return ""
	}
	service := names[len(names)-2]
	namespace := names[len(names)-1]
	services, err := client.CoreV1().Services(namespace).
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + service})
	if err != nil || len(services.Items) == 0 {
		return ""
	}
	if len(names) == 2 {
		return services.Items[0].Spec.ClusterIP
	}
	pod, err := client.CoreV1().Pods(namespace).Get(ctx, names[0], metav1.GetOptions{})
	if err != nil || pod.Spec.Subdomain != service || !services.Items[0].Spec.PublishNotReadyAddresses &&
		!podstate.IsReady(pod) {
		return ""
	}
	return pod.Status.PodIP
}
