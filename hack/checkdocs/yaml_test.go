package checkdocs

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const patience, tick = 2 * time.Minute, 200 * time.Millisecond

func TestYAML(t *testing.T) {
	all := readFiles(t, "deployments/examples")
	examples := len(all)
	for _, p := range readManual(t) {
		blocks, err := p.yamlBlocks()
		assert.NoError(t, err)
		all = append(all, blocks...)
	}
	require.Greater(t, len(all), examples)

	cluster := startCluster(t)
	c := checker{cluster, startDriver(t, cluster.Server), map[string]bool{}}
	// Values come first, since they make the classes that the others claim.
	require.NoError(t, c.checkValues(t, "{}"))
	for _, isObject := range []bool{false, true} {
		for _, e := range all {
			if strings.Contains(e.text, "apiVersion:") == isObject {
				t.Run(e.place, func(t *testing.T) { assert.NoError(t, c.check(t, e.text)) })
			}
		}
	}
	t.Run("a wrong block is refused", func(t *testing.T) {
		for text, want := range wrongBlocks() {
			assert.ErrorContains(t, c.check(t, text), want, text)
		}
	})
}

// wrongBlocks has a case for each way to be checked, with what its refusal says.
func wrongBlocks() map[string]string {
	const ours, pod = "apiVersion: fabric-dra.io/v1alpha1\n", "apiVersion: v1\nkind: Pod\nmetadata: {name: x}\n"
	claim := func(class, config string) string {
		return "{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: x}, spec: {devices: {" +
			"requests: [{name: r, exactly: {deviceClassName: " + class + ".fabric-dra.io}}], " +
			"config: [{opaque: {driver: fabric-dra.io, parameters: {apiVersion: fabric-dra.io/v1alpha1, kind: GrantConfig, " + config + "}}}]}}}"
	}
	set := func(template string) string {
		return "{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: x}, spec: {leaderWorkerTemplate: " + template + "}}"
	}
	const kueue = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
	blocks := map[string]string{}
	add := func(want, text string) { blocks[text] = want }
	add("no document", "# Nothing.")
	add("not a mapping", "- name: fragment")
	add("resourceClaims", "resourceClaims: []")
	add("no matches for kind", "{apiVersion: example.com/v1, kind: Unknown, metadata: {name: x}}")
	add("already set", pod+"metadata: {name: y}")
	add(`unknown field "spec.hostNetwrk"`, pod+"spec: {hostNetwrk: true, containers: [{name: a, image: a}]}")
	add("must be one of the names", "classes: {}\n---\n"+pod+"spec: {containers: [{name: a, image: a, resources: {claims: [{name: r}]}}]}")
	add("does not ask for the fabric", modelOnPool("None"))
	// The standing backend has this name, which must not hide the refusal.
	add("spec.members: Required", ours+"kind: KVCacheBackend\nmetadata: {name: pool}\nspec: {image: a, transport: {protocol: TCP}}")
	add("is not labelled", claim("rails", ""))
	add("no values make the class rmda", claim("rmda", ""))
	add("memlok", claim("rdma", "memlok: 1Gi"))
	add("only a DeviceClass", claim("rdma", "management: [umad]"))
	add("is not one of", ours+"kind: GrantConfig\nexportEnv: [mpi]")
	add("evictOnFailur", ours+"kind: DriverConfig\nevictOnFailur: true")
	add("carrier-pigeon", ours+"kind: FakeProfile\nadapters: [{linkType: carrier-pigeon, devices: [{ibdev: a}]}]")
	add("needs an address", "classes: {roce: {config: {network: {mode: macvlan}}}}")
	add("compilation failed", "classes: {roce: {selectors: ['1 +']}}")
	add("rateGps", `driver: {config: {groups: [{name: a, selector: 'device.attributes["fabric-dra.io"].rateGps > 0'}]}}`)
	add("gpuz", "fake: {profile: own, profiles: {own: {gpuz: []}}}")
	add("sise", set("{sise: 2, workerTemplate: {spec: {containers: [{name: a, image: a}]}}}"))
	add("image: Required", set("{workerTemplate: {spec: {containers: [{name: a}]}}}"))
	add("deviceClassMapings", kueue+"resources: {deviceClassMapings: []}")
	add("no values make the class nod-rdma", kueue+"resources: {deviceClassMappings: [{name: a, deviceClassNames: [nod-rdma.fabric-dra.io]}]}")
	return blocks
}

// checker sends each document to whatever would read it in a cluster.
type checker struct {
	cluster cluster
	driver  runningDriver
	// classes are those that the values so far have rendered.
	classes map[string]bool
}

// documents splits YAML, and leaves out what is empty.
func documents(text string) (objects []*unstructured.Unstructured, err error) {
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		raw, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var object unstructured.Unstructured
		if err = errors.Join(err, yaml.UnmarshalStrict(raw, &object.Object)); err != nil {
			return nil, fmt.Errorf("it is not a mapping in YAML: %w", err)
		}
		if object.Object != nil {
			objects = append(objects, &object)
		}
	}
}

func (c checker) check(t *testing.T, text string) error {
	objects, err := documents(text)
	if err == nil && len(objects) == 0 {
		return errors.New("it holds no document")
	}
	for _, object := range objects {
		err = errors.Join(err, c.checkDocument(t, object))
	}
	return err
}

func (c checker) checkDocument(t *testing.T, object *unstructured.Unstructured) error {
	text := toJSON(t, object.Object)
	switch object.GetKind() {
	case "":
		// The chart's schema refuses whatever else this may be.
		return c.checkValues(t, text)
	case v1alpha1.KindDriverConfig:
		return readDriverConfig(t, text)
	case "FakeProfile":
		return readProfile(t, text)
	case v1alpha1.KindGrantConfig:
		return c.driver.readClassConfig(t, text)
	case "Configuration":
		return c.checkKueueMappings(text)
	}
	return errors.Join(c.cluster.submit(t, object), c.checkEmbedded(t, object))
}

// checkEmbedded checks the parts that the API server does not look into.
func (c checker) checkEmbedded(t *testing.T, object *unstructured.Unstructured) (err error) {
	for _, part := range mappings(object.Object) {
		if class, ok := part["deviceClassName"].(string); ok {
			err = errors.Join(err, c.checkClass(class))
		}
		if parameters, ok := part["parameters"]; ok && part["driver"] == v1alpha1.DriverName {
			read := c.driver.prepareClaimConfig
			if object.GetKind() == "DeviceClass" {
				read = c.driver.readClassConfig
			}
			err = errors.Join(err, read(t, toJSON(t, parameters)))
		}
		// The operator's overlays are patches, and not whole Pods.
		if _, isPodSpec := part["containers"]; isPodSpec && object.GetAPIVersion() != v1alpha1.APIVersion && object.GetKind() != "Pod" {
			pod := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod", "spec": part}}
			pod.SetName(object.GetName())
			err = errors.Join(err, c.cluster.submit(t, pod))
		}
	}
	return err
}

// mappings returns every mapping at or below a value.
func mappings(value any) (found []map[string]any) {
	children, _ := value.([]any)
	if mapping, ok := value.(map[string]any); ok {
		found = append(found, mapping)
		children = slices.Collect(maps.Values(mapping))
	}
	for _, child := range children {
		found = append(found, mappings(child)...)
	}
	return found
}

func (c checker) checkClass(name string) error {
	if strings.HasSuffix(name, "."+v1alpha1.DriverName) && !c.classes[name] {
		return fmt.Errorf("no values make the class %s; correct it, or show its values", name)
	}
	return nil
}

// checkValues renders the chart, and checks the parts of the values that its schema cannot.
func (c checker) checkValues(t *testing.T, values string) error {
	rendered, err := c.cluster.helm(t, values, "template")
	if err != nil {
		return err
	}
	objects, err := documents(rendered)
	for _, object := range objects {
		if object.GetKind() == "DeviceClass" {
			c.classes[object.GetName()] = true
			// Most are installed already.
			object.SetName("trial")
			err = errors.Join(err, c.checkDocument(t, object))
		}
		annotations, _, _ := unstructured.NestedStringMap(object.Object, "spec", "template", "metadata", "annotations")
		for key, text := range annotations {
			if key == "fabric-dra.io/driver-config" {
				err = errors.Join(err, readDriverConfig(t, text))
			} else if strings.HasPrefix(key, "profile.fabric-dra.io/") {
				err = errors.Join(err, readProfile(t, text))
			}
		}
	}
	return err
}

// checkKueueMappings is not Kueue's parser: its configuration has no CRD, and its types would bring all its dependencies.
func (c checker) checkKueueMappings(text string) error {
	var configuration struct {
		metav1.TypeMeta `json:",inline"`

		Resources struct {
			DeviceClassMappings []struct {
				Name             string   `json:"name"`
				DeviceClassNames []string `json:"deviceClassNames"`
			} `json:"deviceClassMappings"`
		} `json:"resources"`
	}
	err := yaml.UnmarshalStrict([]byte(text), &configuration)
	if err == nil && configuration.APIVersion != "config.kueue.x-k8s.io/v1beta2" {
		return fmt.Errorf("nothing checks a Configuration of %q", configuration.APIVersion)
	}
	for _, mapping := range configuration.Resources.DeviceClassMappings {
		for _, class := range mapping.DeviceClassNames {
			err = errors.Join(err, c.checkClass(class))
		}
	}
	return err
}

func toJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}
