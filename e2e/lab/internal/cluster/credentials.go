package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// writeCredentials gives each component its usual identity, so that RBAC and the node
// authorizer decide as on any cluster. outsideURL is where the host reaches the API server.
func writeCredentials(dir stateDir, outsideURL string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(apiAddress, []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}

	type identity struct{ kubeconfig, user, group, url string }
	const insideURL = "https://" + apiAddress
	identities := []identity{
		{"kubeconfig", "admin", "system:masters", outsideURL},
		{"inside.kubeconfig", "admin", "system:masters", insideURL},
		{"kube-scheduler.kubeconfig", "system:kube-scheduler", "lab", insideURL},
		{"kube-controller-manager.kubeconfig", "system:kube-controller-manager", "lab", insideURL},
	}
	for _, n := range nodes() {
		identities = append(identities,
			identity{n.name() + "/kubeconfig", "system:node:" + n.name(), "system:nodes", insideURL},
			identity{n.name() + "/kube-proxy.kubeconfig", "system:kube-proxy", "lab", insideURL})
	}
	var tokens strings.Builder
	for _, id := range identities {
		token := rand.Text()
		fmt.Fprintf(&tokens, "%s,%s,%[2]s,%s\n", token, id.user, id.group)
		err := clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters: map[string]*clientcmdapi.Cluster{"lab": {
				Server: id.url, CertificateAuthorityData: certificate,
			}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
			CurrentContext: "lab",
		}, dir.path(id.kubeconfig))
		if err != nil {
			return err
		}
	}
	return errors.Join(
		writeFile(dir.path("serving.crt"), string(certificate)),
		writeFile(dir.path("serving.key"), string(key)),
		writeFile(dir.path("signing.key"), string(signingKey)),
		writeFile(dir.path("tokens.csv"), tokens.String()))
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}
