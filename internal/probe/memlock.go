package probe

import (
	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

type lockable struct {
	limit memlock.Limit
	// exempt means that the process has CAP_IPC_LOCK, to which the limit does not apply.
	exempt bool
}

func readMemlock() lockable {
	var limit unix.Rlimit
	var capabilities [2]unix.CapUserData
	// Neither call fails for the process itself; if one did, the zero values are the safe answer.
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	// A Limit of 0 would read as "inherit".
	return lockable{
		limit: memlock.Limit(max(limit.Cur, 1)), exempt: capabilities[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0,
	}
}

func (m lockable) allows(needed memlock.Limit) bool { return m.exempt || m.limit >= needed }

func (m lockable) tooLow(needed memlock.Limit) *finding {
	return found(v1alpha1.ReasonMemlockTooLow,
		"the memlock limit is %s, and %s is needed; raise memlock in the GrantConfig. "+
			"Under `kubectl exec` the runtime's limit applies, so run the probe as a container's command",
		m.limit, needed)
}
