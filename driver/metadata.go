package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
)

// metadataOf names a device's adapters, for the file that the helper mounts.
func metadataOf(device grant.Device, inv inventory.Inventory) *kubeletplugin.DeviceMetadata {
	ibdevs := map[string]resourceapi.DeviceAttribute{}
	for _, name := range device.Adapters {
		if adapter, present := inv.Find(name); present {
			ibdevs[grant.Identifier(name)] = resourceapi.DeviceAttribute{StringValue: &adapter.IBDev}
		}
	}
	return &kubeletplugin.DeviceMetadata{Attributes: ibdevs}
}

// checkMetadataPath guards the one part of the file's path that a tenant can write freely.
func checkMetadataPath(claim *resourceapi.ResourceClaim) error {
	name := claim.Annotations[resourceapi.PodResourceClaimAnnotation]
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("the annotation %s is %.70q, not the name of a Pod's claim; remove it",
			resourceapi.PodResourceClaimAnnotation, name)
	}
	return nil
}

// removeMetadata lets go of a claim whose namespace and name are together too long for a folder.
// It never had one, and an error here would keep its Pod from ever terminating.
func removeMetadata(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, syscall.ENAMETOOLONG) {
		return err
	}
	return nil
}

func sweepMetadata(pluginDir string) {
	dirs, _ := filepath.Glob(filepath.Join(pluginDir, "dra-device-metadata", "*", "*"))
	for _, dir := range dirs {
		atomicfile.Sweep(dir, "")
	}
}

// rewriteMetadata gives containers that restart the adapters' present names.
func rewriteMetadata(
	ctx context.Context, helper *kubeletplugin.Helper, records []store.Record, inv inventory.Inventory,
) (err error) {
	for _, record := range records {
		for _, request := range record.Requests {
			devices := preparedDevices(record.UID, grant.Grant{Requests: []grant.Request{request}}, inv)
			err = errors.Join(err, helper.UpdateRequestMetadata(ctx, record.Namespace, record.Name, record.UID,
				request.Name, devices))
		}
	}
	return err
}
