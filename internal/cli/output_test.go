package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func TestDataIsOneDocument(t *testing.T) {
	type item struct {
		Name  string   `json:"name"`
		Lines []string `json:"lines,omitempty"`
	}
	for _, items := range [][]item{{}, {{Name: "a"}}, {{Name: "a", Lines: []string{"x: y\nz\n"}}, {Name: "<b>"}}} {
		document, err := json.MarshalIndent(struct {
			metav1.TypeMeta

			Items []item `json:"items"`
		}{metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "ItemList"}, items}, "", "  ")
		require.NoError(t, err)
		asYAML, err := yaml.JSONToYAML(document)
		require.NoError(t, err)
		for format, want := range map[Format]string{"json": string(document) + "\n", "yaml": string(asYAML)} {
			var out strings.Builder
			require.NoError(t, printData(Output{Out: &out, Format: format}, "ItemList", items))
			assert.Equal(t, want, out.String())
		}
	}
}
