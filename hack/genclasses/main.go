// Command genclasses prints the selectors of package deviceclass, for the chart.
package main

import (
	"fmt"
	"log"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

func main() {
	selectors := struct {
		Builtin map[string]string `json:"builtin"`
		// Group has %s in place of the group's name.
		Group string `json:"group"`
	}{map[string]string{}, deviceclass.ForGroup("%s").Spec.Selectors[0].CEL.Expression}
	for _, class := range deviceclass.Builtin() {
		selectors.Builtin[strings.TrimSuffix(class.Name, "."+v1alpha1.DriverName)] = class.Spec.Selectors[0].CEL.Expression
	}
	data, err := yaml.Marshal(selectors)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("# Generated from package deviceclass by `make generate`. DO NOT EDIT.\n%s", data)
}
