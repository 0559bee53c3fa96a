package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/internal/cli/migrate"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
)

// Migrate prints the chart values that replace the old device plugins, and the steps as comments. With files it needs
// no cluster.
func (c *Client) Migrate(ctx context.Context, files []string, stdin io.Reader) error {
	var plan migrate.Plan
	for _, file := range files {
		data, err := readInput(file, stdin)
		if err == nil {
			err = plan.AddFile(file, data)
		}
		if err != nil {
			return err
		}
	}
	if err := c.readOldPlugins(ctx, &plan, len(files) == 0); err != nil && len(files) == 0 {
		return err
	} else if err != nil {
		c.Note("Only the files were read, and not what the Nodes advertise: %v", err)
	}
	if len(plan.Resources)+len(plan.LeftOut) == 0 {
		return errors.New("the cluster has no RDMA shared or EFA device plugin; if it has, " +
			"give the shared plugin's config with -f")
	}
	if err := c.printPlan(&plan); err != nil || len(plan.LeftOut) == 0 {
		return err
	}
	for _, what := range plan.LeftOut {
		c.Note("Not translated: %s", what)
	}
	return Faulty
}

func readInput(file string, stdin io.Reader) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(io.LimitReader(stdin, manifest.MaxBytes+1))
	}
	return manifest.ReadFile(file)
}

func (c *Client) readOldPlugins(ctx context.Context, plan *migrate.Plan, withConfigs bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	sets, err := c.daemonSets(ctx, "")
	if err != nil {
		return err
	}
	for i := range sets {
		plugin := migrate.PluginOf(&sets[i])
		if plugin != "" {
			plan.AddDaemonSet(&sets[i])
		}
		if plugin == migrate.SharedPlugin && withConfigs {
			if err := c.readConfigMaps(ctx, plan, &sets[i]); err != nil {
				return fmt.Errorf("read the config of DaemonSet %s/%s: %w; give it with -f", sets[i].Namespace,
					sets[i].Name, err)
			}
		}
	}
	state, err := c.read(ctx, c.nodes(""))
	plan.AddNodes(state.Nodes)
	return err
}

func (c *Client) readConfigMaps(ctx context.Context, plan *migrate.Plan, set *appsv1.DaemonSet) error {
	for _, volume := range set.Spec.Template.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		stored, err := c.api.CoreV1().ConfigMaps(set.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		if err == nil {
			err = plan.AddConfigMap("ConfigMap "+set.Namespace+"/"+stored.Name, stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o Output) printPlan(plan *migrate.Plan) error {
	if len(plan.Resources) == 0 {
		return nil
	}
	text, err := yaml.Marshal(plan.Values())
	if err != nil {
		return err
	}
	comments := plan.Steps()
	if len(plan.LeftOut) > 0 {
		comments = append(comments, "", "Not translated:")
	}
	for _, what := range plan.LeftOut {
		comments = append(comments, "- "+what)
	}
	text = append(text, '\n')
	for _, comment := range comments {
		text = append(text, strings.TrimSpace("# "+Plain(comment))+"\n"...)
	}
	_, err = o.Out.Write(text)
	return err
}
