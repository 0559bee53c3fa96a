// Registered memory, and its account against the memlock limit.
#include "standin.h"

#include <sys/mman.h>
#include <sys/resource.h>

// The kernel keeps one account for each process, and charges a page once for each region that it is in.
static uint64_t pinned;

static uint64_t memlock_limit(void)
{
	const char *given = getenv("STANDIN_MEMLOCK");
	struct rlimit limit;
	getrlimit(RLIMIT_MEMLOCK, &limit);
	return given ? strtoull(given, NULL, 10) : limit.rlim_cur;
}

static char *first_page(void *start) { return (char *)start - (uintptr_t)start % getpagesize(); }

static size_t whole_pages(void *start, size_t length)
{
	size_t page = getpagesize();
	return ((uintptr_t)start % page + length + page - 1) / page * page;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *start, size_t length, int access)
{
	struct context *context = context_of(pd->context);
	struct adapter *adapter = context->adapter;
	if (access & ~(IBV_ACCESS_LOCAL_WRITE | (context->can_read ? IBV_ACCESS_REMOTE_READ : 0)))
		return refuse(EOPNOTSUPP);
	size_t charge = whole_pages(start, length);
	if (pinned + charge > memlock_limit())
		return refuse(ENOMEM);
	// Pinned pages are resident, and so count against a container's memory.
	if (madvise(first_page(start), charge, access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return refuse(EFAULT);
	// A key of 0 is never valid.
	uint32_t key = ++adapter->region_count;
	if (key >= MAX_REGIONS)
		return refuse(ENOSPC);
	adapter->regions[key] = (struct region){getpid(), access, (uintptr_t)start, length};

	pinned += charge;
	uint64_t most = adapter->counters.pinned;
	while (most < pinned && !atomic_compare_exchange_weak(&adapter->counters.pinned, &most, pinned))
		;
	struct ibv_mr *mr = malloc(sizeof *mr);
	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = start, .length = length, .lkey = key, .rkey = key};
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	context_of(mr->context)->adapter->regions[mr->lkey].owner = 0;
	pinned -= whole_pages(mr->addr, mr->length);
	free(mr);
	return 0;
}

// registered tells whether each piece lies within the region that its key names, and may be used so.
bool registered(struct adapter *adapter, pid_t owner, const struct ibv_sge *sges, int count, int access)
{
	for (const struct ibv_sge *sge = sges; sge < sges + count; sge++) {
		if (sge->lkey >= MAX_REGIONS)
			return false;
		struct region *region = &adapter->regions[sge->lkey];
		if (region->owner != owner || (region->access & access) != access)
			return false;
		if (sge->addr < region->start || sge->addr + sge->length > region->start + region->length)
			return false;
	}
	return true;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = malloc(sizeof *pd);
	*pd = (struct ibv_pd){.context = context};
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

// As on Linux 5.13 and later.
enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }
