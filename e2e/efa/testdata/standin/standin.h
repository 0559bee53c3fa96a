// A stand-in for EFA's verbs, to be preloaded over libibverbs and libefa. It has what libfabric's RDM endpoint
// needs for a transfer from an adapter to itself: SRD's send, receive and RDMA read, from one thread in each process.
//
// The adapters are those of /sys that have a node in /dev/infiniband. One with the PCI device 0xefa0 cannot read.
//
//   STANDIN_STATE        A folder, in which each adapter gets a file that holds its struct adapter.
//   STANDIN_MEMLOCK      Bytes that count in place of RLIMIT_MEMLOCK, for a test that may not raise that limit.
//   STANDIN_UNREACHABLE  An adapter on which every send fails, as if nothing answered.
#pragma once

#define _GNU_SOURCE
#include <infiniband/efadv.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

// The limits of the real device. Its queues differ in depth by generation.
enum {
	MAX_MESSAGE = 8928,
	MAX_READ = 1 << 30,
	MAX_INLINE = 32,
	MAX_SEND_WR = 4096,
	MAX_SEND_SGE = 2,
	MAX_RECV_WR = 32768,
	MAX_RECV_SGE = 3,
	RETRY_FOREVER = 7,
};

// The stand-in's own limits, for the life of an adapter's file: it uses no number twice.
enum { MAX_QPS = 16, MAX_REGIONS = 256 };

// The only address that a handle can name is the adapter's own.
enum { OWN_ADDRESS = 1 };

// What the device puts into a completion's vendor_err.
enum status {
	OK = 0,
	BAD_LKEY = 5,
	TOO_LONG = 6,
	BAD_RKEY = 7,
	BAD_DESTINATION = 9,
	NOT_READY = 10,
	RECEIVE_TOO_SHORT = 11,
	RECEIVE_FAILED = 12,
	UNREACHABLE = 15,
};

// The test reads these from the start of the adapter's file.
struct counters {
	// Bytes that have arrived.
	_Atomic uint64_t sent, read;
	// Work requests that ended in an error, other than a receiver that was not ready.
	_Atomic uint64_t failed;
	// The most bytes that one process has had registered.
	_Atomic uint64_t pinned;
};

struct region {
	// 0 once it is deregistered.
	_Atomic pid_t owner;
	int access;
	uint64_t start, length;
};

struct completion {
	uint64_t wr_id;
	enum ibv_wc_opcode opcode;
	enum status status;
	uint32_t length, source_qp;
};

struct receive {
	struct completion completion;
	int sge_count;
	struct ibv_sge sges[MAX_RECV_SGE];
};

// The part of a queue pair that senders work on. The ring's entries are posted, then filled, then polled.
struct receive_queue {
	// 0 unless it is ready to receive.
	_Atomic pid_t owner;
	uint32_t qkey, depth;
	_Atomic uint32_t posted, filled, polled;
	struct receive ring[MAX_RECV_WR];
};

// What the processes on one adapter share. Keys and the numbers of queue pairs are indexes.
struct adapter {
	struct counters counters;
	_Atomic uint32_t region_count, qp_count;
	struct region regions[MAX_REGIONS];
	struct receive_queue queues[MAX_QPS];
};

struct context {
	struct adapter *adapter;
	int file;
	bool can_read, unreachable;
	union ibv_gid gid;
	struct qp *qps[MAX_QPS];
	struct verbs_context verbs;
};

struct send {
	struct completion completion;
	uint32_t destination, qkey, rkey;
	uint64_t remote_start;
	bool is_inline;
	char inline_data[MAX_INLINE];
	int sge_count;
	struct ibv_sge sges[MAX_SEND_SGE];
};

// The ring's entries are built, then posted, then done, then polled.
struct qp {
	struct ibv_qp_ex ex;
	struct ibv_qp_cap cap;
	struct receive_queue *receives;
	int rnr_retry, build_error;
	uint32_t built, posted, done, polled;
	struct send ring[];
};

#define CONTAINER(pointer, type, field) ((type *)((char *)(pointer) - offsetof(type, field)))

static inline struct context *context_of(struct ibv_context *c) { return CONTAINER(c, struct context, verbs.context); }

static inline void *refuse(int error)
{
	errno = error;
	return NULL;
}

// memory.c
bool registered(struct adapter *adapter, pid_t owner, const struct ibv_sge *sges, int count, int access);

// qp.c
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

// send.c
void set_send_operations(struct ibv_qp_ex *ex);

// wire.c
void transmit(struct qp *qp);
