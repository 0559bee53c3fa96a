package driver_test

import (
	"testing"
)

// TestDriver runs the real program against a real API server, over the kubelet's sockets.
func TestDriver(t *testing.T) {
	c := startCluster(t, "DRAConsumableCapacity=true,DRADeviceTaints=true")
	for name, test := range map[string]func(*testing.T, cluster){
		"prepare and unprepare":      prepareAndUnprepare,
		"a bad claim":                aBadClaimFailsAlone,
		"a failed write":             aFailedWriteLeavesNothing,
		"a new allocation":           aNewAllocationReplacesTheGrant,
		"a reboot":                   aRebootKeepsThePhysicalAdapter,
		"unreadable records":         unreadableRecords,
		"two processes":              twoProcessesGiveAnExclusiveAdapterOnce,
		"becoming exclusive":         anAdapterBecomesExclusiveOnceItIsFree,
		"names that a tenant writes": aTenantsNamesStayOutOfPaths,
		"a rename":                   aRenameReachesTheMetadata,
		"changes to the hook":        preparedClaimsSurviveChangesToTheHook,
		"management":                 managementNeedsTheLabel,
		"slices follow the ports":    slicesFollowThePorts,
		"deleted slices":             deletedSlicesReturnAtOnce,
		"overwritten slices":         aNewDriverHasTheLastWord,
		"many functions":             manyFunctionsTakeSeveralSlices,
		"no adapter":                 aNodeWithoutAdaptersIsQuiet,
		"every profile":              everyProfileIsAcceptedByTheAPIServer,
		"a fake node":                aFakeNodeFollowsItsNode,
		"fake capacity":              fakeCapacityConverges,
		"foreign capacity":           foreignCapacityIsLeftAlone,
		"scheduling only":            schedulingOnlyGrantsNoNode,
		"a repair":                   aRepairKeepsTheGrant,
		"NRI":                        nriCompletesAGrantOrItFailsClosed,
		"one Pod":                    anExclusiveAdapterIsForOnePod,
		"kill -9":                    aKillAtEachStep,
		"disk faults":                aFullOrReadOnlyDisk,
		"health":                     holdersLearnOfAPortThatFails,
		"use":                        onlyAWorkloadsObjectsAreUse,
		"a changed config":           aChangedConfigTakesEffect,
		"an empty config":            anEmptyConfigIsNotTheDefaults,
		"renumbering in Prepare":     aRenumberingDuringPrepareReachesTheSpec,
		"a new Node":                 slicesFollowANodeThatIsRegisteredAgain,
		"an outage":                  anOutageDoesNotSlowTheTries,
		"a config with spaces":       aConfigWithSpacesGetsItsStatus,
		"leftovers":                  aNewDriverClearsWhatAKilledOneLeft,
		"problems":                   aProblemReachesTheMetrics,
		"tenants in the metrics":     metricsNameNoTenantByDefault,
		"readiness":                  readyOnceRegistered,
		"a wrong start":              aWrongStartNamesTheCause,
		"units of a group":           anyCountGivesTheGroup,
		"units of adapters":          eachUnitIsAnAdapter,
		"units and restarts":         unitsOutliveRestarts,
		"units and exclusive claims": unitsAndExclusiveClaimsNeverMeet,
		"records of units":           aRunningPodKeepsItsRecord,
		"a config that has run":      aConfigThatHasRunStartsAgain,
		"no kubelet for the units":   aDriverIsNotReadyWithoutItsResources,
		"a slow rail":                aSlowRailIsWithheldAndItsHolderTold,
		"a cordon":                   aCordonOutlivesTheDriver,
		"the inventory is applied":   theInventoryIsAcceptedByTheAPIServer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
