// Package kubeclient finds the API server.
package kubeclient

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Config reads the kubeconfig at path, else the usual ones, else the Pod's service account.
func Config(path string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("find the API server: %w; run in a Pod, or set --kubeconfig", err)
	}
	// At the default 5 requests a second, a burst of Pods runs into the kubelet's deadline.
	// The API server's own priority and fairness protects it.
	config.QPS = -1
	return config, nil
}
