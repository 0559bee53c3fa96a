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
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/internal/kubeclient"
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
	var kubeconfig string
	root := &cobra.Command{
		Use:           "fabric-driver",
		Short:         "Publish this node's RDMA and EFA adapters, and grant them to claims",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error {
			config, err := kubeclient.Config(kubeconfig)
			if err != nil {
				return err
			}
			client, err := kubernetes.NewForConfig(config)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return driver.Run(ctx, client, options)
		},
	}
	root.CompletionOptions.DisableDefaultCmd = true

	shared := root.PersistentFlags()
	shared.StringVar(&options.NodeName, "node-name", os.Getenv("NODE_NAME"), "this node's name (default $NODE_NAME)")
	shared.StringVar(&options.ConfigFile, "config", "", "a DriverConfig file")
	shared.StringVar(&options.SysfsRoot, "sysfs-root", options.SysfsRoot, "the host's sysfs: the folder that holds class/")

	flags := root.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "a kubeconfig file, for use outside a Pod")
	flags.StringVar(&options.PodUID, "pod-uid", os.Getenv("POD_UID"), "the driver Pod's UID, so that two can overlap in an upgrade (default $POD_UID)")
	flags.StringVar(&options.KubeletDir, "kubelet-dir", options.KubeletDir, "the kubelet's root folder, at the same path as on the host")
	flags.StringVar(&options.CDIDir, "cdi-dir", options.CDIDir, "a folder that the container runtime reads CDI specs from")
	flags.StringVar(&options.HookDir, "hook-dir", options.HookDir, "the host folder to install the memlock hook in; empty for no hook")
	flags.StringVar(&options.HookMount, "hook-mount", "", "where --hook-dir is mounted, if at another path")
	flags.StringVar(&options.HookSource, "hook-source", options.HookSource, "the fabric-hook program to install")
	flags.StringVar(&options.HealthAddress, "health-address", "", "serve /healthz and /readyz here, such as :8081")
	flags.DurationVar(&options.ScanInterval, "scan-interval", options.ScanInterval, "how often to look for changes in sysfs")
	logFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logFlags)
	flags.AddGoFlag(logFlags.Lookup("v"))

	var format string
	inventory := &cobra.Command{
		Use:   "inventory",
		Short: "Show what this machine would publish; needs no cluster and changes nothing",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return driver.PrintInventory(os.Stdout, os.Stderr, options, format)
		},
	}
	inventory.Flags().StringVarP(&format, "output", "o", "table", "table, json or yaml")
	root.AddCommand(inventory)
	return root
}
