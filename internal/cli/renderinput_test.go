package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// Each file goes through the real kubectl to a real API server. What that stores must render as the file does.
func TestRenderReadsFilesAsKubernetesDoes(t *testing.T) {
	server := apiserver.Start(t, "")
	_, err := server.Tools.Helm(t.Context(), "", "install", "release", server.Tools.Chart(), "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)
	kubectl, err := server.Tools.Program(t.Context(), "kubectl")
	require.NoError(t, err)
	store := func(file string) (string, error) {
		cmd := tools.Command(t.Context(), kubectl, "create", "--dry-run=server", "--output=json", "--filename=-", "--kubeconfig", server.Kubeconfig)
		cmd.Stdin = strings.NewReader(file)
		out, err := cmd.Output()
		return string(out), err
	}
	rendered := func(file string) (string, error) {
		var out bytes.Buffer
		options := RenderOptions{Files: []string{"-"}, Format: "yaml", Operator: render.Options{BackendNamespace: "fabric", ProbeImage: "probe"}}
		err := Render(options, strings.NewReader(file), &out, io.Discard)
		return out.String(), err
	}
	clean, _ := examples(t)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, err := store(clean)
		assert.NoError(collect, err)
	}, time.Minute, 200*time.Millisecond)

	with := func(old, text string) string {
		require.Contains(t, clean, old)
		return strings.Replace(clean, old, text, 1)
	}
	inSpec := func(line string) string { return with("spec:\n", "spec:\n  "+line+"\n") }
	inList := func(kind, items string) string {
		stored, err := store(clean)
		require.NoError(t, err)
		return `{"apiVersion": "v1", "kind": "` + kind + `", "` + items + `": [` + stored + "]}"
	}
	model := func(role string) string {
		return `
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata: {name: chat, namespace: default}
spec: {model: {name: org/model}, engine: {type: vLLM, image: engine}, roles: [{name: a, ` + role + "}]}"
	}
	for name, c := range map[string]struct {
		file    string
		isValid bool
	}{
		"clean":                   {clean, true},
		"a BOM and CRLF":          {"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), true},
		"empty documents":         {"---\n# nothing\n---\n" + clean + "---\n", true},
		"y for true":              {inSpec("hostNetwork: y"), true},
		"Off for false":           {inSpec("hostNetwork: Off"), true},
		"a null":                  {inSpec("hostNetwork:"), true},
		"a date":                  {with(`"true"`, "2024-01-01"), true},
		"a number as a quantity":  {with("64Gi", "68719476736"), true},
		"an exponent":             {with("64Gi", "64e9"), true},
		"a fraction of a unit":    {with("64Gi", "1.1Gi"), true},
		"an octal port":           {inSpec("ports: {leader: 020000}"), true},
		"a whole float":           {inSpec("ports: {leader: 8192.0}"), true},
		"a merge key":             {with(`{kvcache: "true"}`, `{<<: {a: b, c: d}, c: e}`), true},
		"a key twice":             {with("capacity: 64Gi", "capacity: 1Gi\n      capacity: 64Gi"), true},
		"a status":                {clean + "status: {leaderAddress: elsewhere}\n", true},
		"a list":                  {inList("List", "items"), true},
		"a model":                 {model("replicas: 0x2"), true},
		"a date in an overlay":    {model("podTemplate: {spec: {nodeSelector: {since: 2024-01-01}, enableServiceLinks: no}}"), true},
		"a list in lower case":    {inList("list", "items"), false},
		"replicas in quotes":      {model(`replicas: "2"`), false},
		"a number as an argument": {model("args: [--seed, 1]"), false},
		"Spec":                    {with("spec:", "Spec:"), false},
		"Kind":                    {with("kind:", "Kind:"), false},
		"a kind in lower case":    {with("kind: KVCacheBackend", "kind: kvcachebackend"), false},
		"a field in lower case":   {with("nodeSelector", "nodeselector"), false},
		"true in quotes":          {inSpec(`hostNetwork: "true"`), false},
		"a port of 0":             {inSpec("ports: {leader: 0}"), false},
		"a number for an object":  {inSpec("leader: 0"), false},
		"a bare true as text":     {with(`"true"`, "true"), false},
		"a number as text":        {with(`"true"`, "1.10"), false},
		"a float as a quantity":   {with("64Gi", "20000000.5"), false},
		"an empty protocol":       {with("protocol: RDMA", `protocol: ""`), false},
		"a value in lower case":   {with("protocol: RDMA", "protocol: rdma"), false},
		"an unknown field":        {inSpec("colour: red"), false},
		"a tab":                   {with("  image:", "\timage:"), false},
		"a name in capitals":      {with("name: pool", "name: Pool"), false},
	} {
		got, renderErr := rendered(c.file)
		stored, storeErr := store(c.file)
		assert.Equal(t, c.isValid, storeErr == nil, "%s: the server: %v", name, storeErr)
		assert.Equal(t, c.isValid, renderErr == nil, "%s: render: %v", name, renderErr)
		if renderErr != nil || storeErr != nil {
			continue
		}
		want, err := rendered(stored)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)

		in, err := readFiles([]string{"-"}, "default", strings.NewReader(c.file))
		require.NoError(t, err)
		read, err := json.Marshal(in.objects[0])
		require.NoError(t, err)
		var ours, theirs struct{ Spec json.RawMessage }
		// Through the same type, so that both are written alike.
		kept := newObject(in.objects[0].GetObjectKind().GroupVersionKind().Kind)
		require.NoError(t, json.Unmarshal([]byte(stored), kept))
		written, err := json.Marshal(kept)
		require.NoError(t, errors.Join(err, json.Unmarshal(read, &ours), json.Unmarshal(written, &theirs)))
		assert.JSONEq(t, string(theirs.Spec), string(ours.Spec), name)
	}
}
