// Command kubectl-fabric is the kubectl plugin of fabric-dra.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/fabric-dra/fabric-dra/internal/cli"
)

func main() {
	var options cli.RenderOptions
	render := &cobra.Command{
		Use:   "render -f FILE...",
		Short: "Print what the operator would create, or the refusal that admission would give; needs no cluster",
		RunE: func(_ *cobra.Command, more []string) error {
			options.Files = append(options.Files, more...)
			return cli.Render(options, os.Stdin, os.Stdout, os.Stderr)
		},
	}
	flags := render.Flags()
	flags.StringArrayVarP(&options.Files, "filename", "f", nil, "a file of KVCacheBackends, ModelDeployments and Namespaces, or - for standard input")
	flags.StringVarP(&options.Namespace, "namespace", "n", "default", "the namespace of deployments that name none")
	flags.StringVarP(&options.Format, "output", "o", "yaml", "yaml or json")
	flags.StringVar(&options.Operator.BackendNamespace, "operator-namespace", "kube-system", "the namespace that backends run in")
	flags.StringVar(&options.Operator.ProbeImage, "probe-image", "localhost/fabric-dra:0.1.0", "the image that has fabric-probe")

	root := &cobra.Command{
		Use:           "kubectl-fabric",
		Short:         "Work with fabric-dra",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl fabric"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(render)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
