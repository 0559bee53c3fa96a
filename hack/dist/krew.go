package main

import (
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

type krewManifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	ShortDescription string         `json:"shortDescription"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

// writeKrewManifest names the plugin's archives. Without a base URL, each URI is a bare file name, for krew's
// --archive.
func (r release) writeKrewManifest() error {
	manifest := krewManifest{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: "fabric"},
		Spec:     krewSpec{Version: tagged, ShortDescription: "Inspect, test and debug RDMA and EFA devices"},
	}
	for _, p := range r.platforms {
		archive := archiveName(plugin, p)
		sum, err := checksum(filepath.Join(r.out, archive))
		if err != nil {
			return err
		}
		manifest.Spec.Platforms = append(manifest.Spec.Platforms, krewPlatform{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": p.os, "arch": p.arch}},
			URI:      r.baseURL + archive,
			SHA256:   sum,
			Bin:      p.executable(plugin),
		})
	}
	text, err := yaml.Marshal(manifest)
	if err != nil {
		return err
	}
	// An index demands that the file has the plugin's name.
	return os.WriteFile(filepath.Join(r.out, "fabric.yaml"), text, 0o644)
}
