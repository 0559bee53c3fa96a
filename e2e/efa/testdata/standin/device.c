// Finding, opening and describing adapters.
#include "standin.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/prctl.h>

// The result lasts until the next call.
static const char *attribute(const char *folder, const char *name)
{
	static char text[IBV_SYSFS_NAME_MAX];
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", folder, name);
	FILE *file = fopen(path, "re");
	if (!file || fscanf(file, "%63s", text) != 1) {
		fprintf(stderr, "the stand-in for EFA cannot read %s\n", path);
		abort();
	}
	fclose(file);
	return text;
}

static uint32_t part_id(struct ibv_device *device)
{
	return strtoul(attribute(device->ibdev_path, "device/device"), NULL, 16);
}

static union ibv_gid gid_of(struct ibv_device *device)
{
	union ibv_gid gid = {0};
	inet_pton(AF_INET6, attribute(device->ibdev_path, "ports/1/gids/0"), gid.raw);
	return gid;
}

struct ibv_device **ibv_get_device_list(int *count)
{
	glob_t nodes = {0};
	glob("/dev/infiniband/uverbs*", 0, NULL, &nodes);
	struct ibv_device **list = calloc(nodes.gl_pathc + 1, sizeof *list);
	for (size_t i = 0; i < nodes.gl_pathc; i++) {
		struct ibv_device *device = list[i] = calloc(1, sizeof *device);
		const char *node = basename(nodes.gl_pathv[i]);
		device->node_type = IBV_NODE_UNSPECIFIED;
		device->transport_type = IBV_TRANSPORT_UNSPECIFIED;
		snprintf(device->dev_name, sizeof device->dev_name, "%s", node);
		snprintf(device->dev_path, sizeof device->dev_path, "/sys/class/infiniband_verbs/%s", node);
		strcpy(device->name, attribute(device->dev_path, "ibdev"));
		snprintf(device->ibdev_path, sizeof device->ibdev_path, "/sys/class/infiniband/%s", device->name);
	}
	if (count)
		*count = nodes.gl_pathc;
	globfree(&nodes);
	return list;
}

// The devices stay, since open contexts point to them.
void ibv_free_device_list(struct ibv_device **list) { free(list); }

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

// As under kernels that give EFA no GUID.
__be64 ibv_get_device_guid(struct ibv_device *device) { return 0; }

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	*attr = (struct ibv_port_attr){
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.max_msg_sz = MAX_MESSAGE,
		.gid_tbl_len = 1,
		.pkey_tbl_len = 1,
		.active_width = 2,  // 4X
		.active_speed = 32, // EDR
	};
	return port == 1 ? 0 : EINVAL;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", getenv("STANDIN_STATE"), device->name);
	int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (file < 0 || ftruncate(file, sizeof(struct adapter)))
		return NULL;
	struct adapter *adapter = mmap(NULL, sizeof *adapter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (adapter == MAP_FAILED)
		return NULL;
	// Reading ahead would fill the page cache with the unused queues.
	madvise(adapter, sizeof *adapter, MADV_RANDOM);
	// The peer plays the device's DMA, which Yama allows only with this consent.
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	const char *unreachable = getenv("STANDIN_UNREACHABLE");
	struct context *context = malloc(sizeof *context);
	*context = (struct context){
		.adapter = adapter,
		.file = file,
		.can_read = part_id(device) != 0xefa0,
		.unreachable = unreachable && !strcmp(unreachable, device->name),
		.gid = gid_of(device),
		.verbs.sz = sizeof context->verbs,
		.verbs.query_port = query_port,
		.verbs.context = {.device = device, .ops.post_recv = post_recv, .abi_compat = __VERBS_ABI_IS_EXTENDED},
	};
	return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *verbs)
{
	struct context *context = context_of(verbs);
	munmap(context->adapter, sizeof *context->adapter);
	close(context->file);
	free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	// libfabric sizes its tables by these, so they are not the stand-in's own limits.
	*attr = (struct ibv_device_attr){
		.vendor_id = 0x1d0f,
		.vendor_part_id = part_id(context->device),
		.max_mr_size = 96ULL << 30,
		.max_mr = 1 << 18,
		.max_qp = 256,
		.max_cq = 512,
		.max_qp_wr = MAX_SEND_WR,
		.max_sge = MAX_SEND_SGE,
		.phys_port_cnt = 1,
	};
	return 0;
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size)
{
	*attr = (struct efadv_device_attr){
		.max_sq_wr = MAX_SEND_WR,
		.max_rq_wr = MAX_RECV_WR,
		.max_sq_sge = MAX_SEND_SGE,
		.max_rq_sge = MAX_RECV_SGE,
		.inline_buf_size = MAX_INLINE,
	};
	if (context_of(context)->can_read) {
		attr->device_caps = EFADV_DEVICE_ATTR_CAPS_RDMA_READ | EFADV_DEVICE_ATTR_CAPS_RNR_RETRY;
		attr->max_rdma_size = MAX_READ;
	}
	return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	*gid = context_of(context)->gid;
	return port == 1 && index == 0 ? 0 : -1;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	if (memcmp(&attr->grh.dgid, &context_of(pd->context)->gid, sizeof attr->grh.dgid))
		return refuse(EINVAL);
	struct ibv_ah *ah = malloc(sizeof *ah);
	*ah = (struct ibv_ah){.context = pd->context, .pd = pd};
	return ah;
}

int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size)
{
	*attr = (struct efadv_ah_attr){.ahn = OWN_ADDRESS};
	return 0;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	free(ah);
	return 0;
}
