package kubelet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// sandbox takes the place of a container's namespaces. The process sees the host's files and network,
// so the paths and the health address in its flags are rewritten.
type sandbox struct {
	dir, healthAddress string
	args, env          []string
}

func (w *worker) newSandbox(ctx context.Context) (sandbox, error) {
	s := sandbox{dir: w.onHost("/pods/" + string(w.pod.UID))}
	container := w.pod.Spec.Containers[0]
	kubeconfig := filepath.Join(s.dir, "kubeconfig")
	if err := errors.Join(os.MkdirAll(s.dir, 0o700), w.writeKubeconfig(ctx, kubeconfig)); err != nil {
		return s, err
	}
	mounts, err := w.mount(s.dir, container)
	if err != nil {
		return s, err
	}
	if s.healthAddress, err = FreeAddress(ctx); err != nil {
		return s, err
	}
	for _, arg := range slices.Concat(container.Command[1:], container.Args) {
		switch flag, value, _ := strings.Cut(arg, "="); {
		case flag == "--health-address":
			arg = flag + "=" + s.healthAddress
		case filepath.IsAbs(value):
			arg = flag + "=" + w.resolve(mounts, value)
		}
		s.args = append(s.args, arg)
	}
	s.env = []string{"KUBECONFIG=" + kubeconfig, "TMPDIR=" + s.dir}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			variable.Value = w.field(variable.ValueFrom.FieldRef)
		}
		s.env = append(s.env, variable.Name+"="+variable.Value)
	}
	return s, nil
}

// writeKubeconfig gives the process its Pod's own token, so that RBAC and the chart's policies apply to it.
func (w *worker) writeKubeconfig(ctx context.Context, path string) error {
	token, err := w.server.Client.CoreV1().ServiceAccounts(w.pod.Namespace).
		CreateToken(ctx, w.pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{
				Kind: "Pod", Name: w.pod.Name, UID: w.pod.UID,
			}},
		}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"pod": {
			Server: w.server.Config.Host, CertificateAuthorityData: w.server.Config.CAData,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	}, path)
}

// mount makes the Pod's volumes, and returns the folder of each by its path in the container.
func (w *worker) mount(podDir string, container corev1.Container) (map[string]string, error) {
	folders := map[string]string{}
	for _, volume := range w.pod.Spec.Volumes {
		folder := filepath.Join(podDir, volume.Name)
		var err error
		switch {
		case volume.HostPath != nil && *volume.HostPath.Type == corev1.HostPathDirectory:
			folder = w.onHost(volume.HostPath.Path)
			_, err = os.Stat(folder)
		case volume.HostPath != nil:
			folder = w.onHost(volume.HostPath.Path)
			err = os.MkdirAll(folder, 0o755)
		case volume.EmptyDir != nil:
			err = os.MkdirAll(folder, 0o755)
		case volume.DownwardAPI != nil:
			for _, item := range volume.DownwardAPI.Items {
				file := filepath.Join(folder, item.Path)
				err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o755),
					os.WriteFile(file, []byte(w.field(item.FieldRef)), 0o644))
			}
		default:
			err = errors.New("the stand-in for the kubelet has no such kind")
		}
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", volume.Name, err)
		}
		folders[volume.Name] = folder
	}
	mounts := map[string]string{}
	for _, mount := range container.VolumeMounts {
		mounts[mount.MountPath] = folders[mount.Name]
	}
	return mounts, nil
}

// resolve takes a path outside every mount for one of the node's.
func (w *worker) resolve(mounts map[string]string, path string) string {
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		if folder, ok := mounts[dir]; ok {
			return folder + strings.TrimPrefix(path, dir)
		}
	}
	return w.onHost(path)
}

func (w *worker) field(selector *corev1.ObjectFieldSelector) string {
	if key, ok := strings.CutPrefix(selector.FieldPath, "metadata.annotations['"); ok {
		return w.pod.Annotations[strings.TrimSuffix(key, "']")]
	}
	return map[string]string{"spec.nodeName": w.Name, "metadata.uid": string(w.pod.UID)}[selector.FieldPath]
}

// FreeAddress is on a loopback address of its own, so that nobody takes the port before the process does.
func FreeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.%d.%d.1:0", 1+rand.N(254), rand.N(256)))
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
