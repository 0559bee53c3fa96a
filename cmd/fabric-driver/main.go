// Command fabric-driver is the DRA driver for RDMA and EFA devices.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func main() {
	err := command().Execute()
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fabric-driver:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	options := driver.DefaultOptions()
	root := withCluster(&cobra.Command{
		Use:           "fabric-driver",
		Short:         "Publish this node's RDMA and EFA adapters, and grant them to claims",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}, func(ctx context.Context, client kubernetes.Interface) error { return driver.Run(ctx, client, options) })
	root.CompletionOptions.DisableDefaultCmd = true
	addMachineFlags(root, &options)

	flags := root.Flags()
	flags.StringVar(&options.PodUID, "pod-uid", os.Getenv("POD_UID"),
		"the driver Pod's UID, so that two can overlap in an upgrade (default $POD_UID)")
	flags.StringVar(&options.KubeletDir, "kubelet-dir", options.KubeletDir,
		"the kubelet's root folder, at the same path as on the host")
	flags.StringVar(&options.CDIDir, "cdi-dir", options.CDIDir,
		"a folder that the container runtime reads CDI specs from")
	flags.StringVar(&options.HookDir, "hook-dir", options.HookDir,
		"the host folder to install the memlock hook in; empty for no hook")
	flags.StringVar(&options.HookMount, "hook-mount", "", "where --hook-dir is mounted, if at another path")
	flags.StringVar(&options.HookSource, "hook-source", options.HookSource, "the fabric-hook program to install")
	flags.StringVar(&options.HealthAddress, "health-address", "",
		"serve /healthz, /readyz and /metrics here, such as :8081")
	flags.BoolVar(&options.MetricsTenantNames, "metrics-tenant-names", false,
		"name the namespaces, claims and Pods that hold adapters in /metrics, to whoever can reach it")
	flags.DurationVar(&options.ScanInterval, "scan-interval", options.ScanInterval,
		"the longest time between two scans of sysfs; ports are looked at about once a second")
	flags.StringVar(&options.NRISocket, "nri-socket", options.NRISocket,
		"the container runtime's NRI socket; empty for no NRI plugin")
	flags.BoolVar(&options.Network.Enabled, "network", false,
		"give Pods interfaces; needs the host's PID namespace and more capabilities")
	flags.StringSliceVar(&options.Network.PluginDirs, "cni-plugin-dirs", options.Network.PluginDirs,
		"the host's folders of IPAM plugins")
	flags.StringSliceVar(&options.Network.NodeIPs, "node-ips", nil,
		"the node's own addresses, whose netdevs are never moved")
	flags.StringVar(&options.Fake.DevDir, "fake-dev-dir", "",
		"in fake mode, make the device nodes here, for Pods that mount them")
	flags.BoolVar(&options.Fake.SchedulingOnly, "fake-scheduling-only", false,
		"in fake mode, give containers no device nodes")
	flags.StringVar(&options.Fake.NodeCapacity, "fake-node-capacity", "auto",
		"in fake mode, advertise the profile's extended resource in the Node: always, never, "+
			"or auto (while no DeviceClass serves it)")
	logFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logFlags)
	flags.AddGoFlag(logFlags.Lookup("v"))

	root.AddCommand(inventory(), capture(), withCluster(&cobra.Command{
		Use:   "withdraw",
		Short: "Remove from every Node the capacity that fake mode has advertised",
	}, driver.Withdraw))
	return root
}

func withCluster(cmd *cobra.Command, run func(context.Context, kubernetes.Interface) error) *cobra.Command {
	kubeconfig := cmd.Flags().String("kubeconfig", "", "a kubeconfig file, for use outside a Pod")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		config, err := findAPIServer(*kubeconfig)
		if err != nil {
			return err
		}
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return run(ctx, client)
	}
	return cmd
}

const sysfsRootUsage = "the host's sysfs: the folder that holds class/"

func addMachineFlags(cmd *cobra.Command, options *driver.Options) {
	flags := cmd.Flags()
	flags.StringVar(&options.NodeName, "node-name", os.Getenv("NODE_NAME"), "this node's name (default $NODE_NAME)")
	flags.StringVar(&options.ConfigFile, "config", "", "a DriverConfig file")
	flags.StringVar(&options.SysfsRoot, "sysfs-root", options.SysfsRoot, sysfsRootUsage)
	flags.StringVar(&options.Fake.Profile, "fake-profile", "",
		"show this profile's devices, by name or file; none is fake mode for labelled nodes only")
	flags.StringVar(&options.Fake.ProfileDir, "fake-profile-dir", "", "a folder of your own profiles, as NAME.yaml")
}

func inventory() *cobra.Command {
	options := driver.DefaultOptions()
	var format string
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "Show what this machine would publish; needs no cluster and changes nothing",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return driver.PrintInventory(os.Stdout, os.Stderr, options, format)
		},
	}
	addMachineFlags(cmd, &options)
	cmd.MarkFlagsMutuallyExclusive("sysfs-root", "fake-profile")
	cmd.Flags().StringVarP(&format, "output", "o", "table", "table, json or yaml")
	return cmd
}

func capture() *cobra.Command {
	sysfsRoot := driver.DefaultOptions().SysfsRoot
	cmd := &cobra.Command{
		Use:   "capture",
		Short: "Print this machine as a profile for fake mode, without serial numbers or GUIDs",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return driver.Capture(os.Stdout, sysfsRoot) },
	}
	cmd.Flags().StringVar(&sysfsRoot, "sysfs-root", sysfsRoot, sysfsRootUsage)
	return cmd
}

// findAPIServer reads the kubeconfig at path, else the usual ones, else the Pod's service account.
func findAPIServer(path string) (*rest.Config, error) {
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
