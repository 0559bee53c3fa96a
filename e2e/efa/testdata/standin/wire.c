// Moving the bytes. The sender copies them to or from the peer's memory, so the peer need not run, as with DMA.
#include "standin.h"

#include <sys/file.h>
#include <sys/uio.h>

static uint64_t total(const struct ibv_sge *sges, int count)
{
	uint64_t length = 0;
	for (int i = 0; i < count; i++)
		length += sges[i].length;
	return length;
}

static struct iovec *as_iovecs(struct iovec *iovecs, const struct ibv_sge *sges, int count)
{
	for (int i = 0; i < count; i++)
		iovecs[i] = (struct iovec){(void *)(uintptr_t)sges[i].addr, sges[i].length};
	return iovecs;
}

static bool copy(const struct send *send, pid_t peer, const struct ibv_sge *sges, int count)
{
	struct iovec here[MAX_SEND_SGE], there[MAX_RECV_SGE];
	ssize_t copied = (send->completion.opcode == IBV_WC_SEND ? process_vm_writev : process_vm_readv)(
		peer, as_iovecs(here, send->sges, send->sge_count), send->sge_count, as_iovecs(there, sges, count), count, 0);
	if (copied < 0 && errno != ESRCH)
		perror("the stand-in for EFA cannot reach its peer's memory");
	return copied == send->completion.length;
}

static enum status deliver(struct adapter *adapter, struct send *send, struct receive_queue *queue, uint32_t source)
{
	if (queue->filled == queue->posted)
		return NOT_READY;
	struct receive *receive = &queue->ring[queue->filled % queue->depth];
	enum status status = OK;
	if (!registered(adapter, queue->owner, receive->sges, receive->sge_count, IBV_ACCESS_LOCAL_WRITE)) {
		receive->completion.status = BAD_LKEY;
		status = RECEIVE_FAILED;
	} else if (send->completion.length > total(receive->sges, receive->sge_count)) {
		receive->completion.status = TOO_LONG;
		status = RECEIVE_TOO_SHORT;
	} else if (copy(send, queue->owner, receive->sges, receive->sge_count)) {
		adapter->counters.sent += send->completion.length;
	} else {
		return BAD_DESTINATION;
	}
	receive->completion.length = send->completion.length;
	receive->completion.source_qp = source;
	queue->filled++;
	return status;
}

static enum status read_from(struct adapter *adapter, struct send *send, pid_t peer)
{
	struct ibv_sge remote = {send->remote_start, send->completion.length, send->rkey};
	if (!registered(adapter, peer, &remote, 1, IBV_ACCESS_REMOTE_READ))
		return BAD_RKEY;
	if (!copy(send, peer, &remote, 1))
		return BAD_DESTINATION;
	adapter->counters.read += remote.length;
	return OK;
}

static enum status execute(struct context *context, struct send *send, uint32_t source)
{
	struct adapter *adapter = context->adapter;
	bool reads = send->completion.opcode == IBV_WC_RDMA_READ;
	uint64_t length = total(send->sges, send->sge_count);
	if (length > (reads ? MAX_READ : MAX_MESSAGE))
		return TOO_LONG;
	send->completion.length = length;
	int access = reads ? IBV_ACCESS_LOCAL_WRITE : 0;
	if (!send->is_inline && !registered(adapter, getpid(), send->sges, send->sge_count, access))
		return BAD_LKEY;
	if (context->unreachable)
		return UNREACHABLE;
	if (send->destination >= MAX_QPS)
		return BAD_DESTINATION;
	struct receive_queue *queue = &adapter->queues[send->destination];
	if (!queue->owner || queue->qkey != send->qkey)
		return BAD_DESTINATION;
	if (reads)
		return read_from(adapter, send, queue->owner);

	// Unlike a mutex, this lock is released when its holder is killed.
	flock(context->file, LOCK_EX);
	enum status status = deliver(adapter, send, queue, source);
	flock(context->file, LOCK_UN);
	return status;
}

// transmit works off what is posted. A finite number of retries for a receiver that is not ready counts as none.
void transmit(struct qp *qp)
{
	struct context *context = context_of(qp->ex.qp_base.context);
	for (; qp->done != qp->posted; qp->done++) {
		struct send *send = &qp->ring[qp->done % qp->cap.max_send_wr];
		enum status status = execute(context, send, qp->ex.qp_base.qp_num);
		if (status == NOT_READY && qp->rnr_retry == RETRY_FOREVER)
			return;
		if (status != OK && status != NOT_READY)
			context->adapter->counters.failed++;
		send->completion.status = status;
	}
}
