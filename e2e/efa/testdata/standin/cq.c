// Completion queues. They hold nothing themselves: polling takes from the rings of their queue pairs.
#include "standin.h"

struct cq {
	struct ibv_cq_ex ex;
	struct efadv_cq efa;
	struct completion current;
	uint32_t qp_number;
};

static struct cq *cq_of(struct ibv_cq_ex *ex) { return (struct cq *)ex; }

static bool take(struct cq *cq, struct qp *qp)
{
	struct ibv_cq *base = ibv_cq_ex_to_cq(&cq->ex);
	struct receive_queue *queue = qp->receives;
	transmit(qp);
	if (qp->ex.qp_base.send_cq == base && qp->polled != qp->done)
		cq->current = qp->ring[qp->polled++ % qp->cap.max_send_wr].completion;
	else if (qp->ex.qp_base.recv_cq == base && queue->polled != queue->filled)
		cq->current = queue->ring[queue->polled++ % queue->depth].completion;
	else
		return false;
	return true;
}

// It does not yield when it finds nothing, so that processes compete for a CPU as they do on the real device.
static int next_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = cq_of(ex);
	struct qp **qps = context_of(ex->context)->qps;
	for (uint32_t number = 0; number < MAX_QPS; number++) {
		if (qps[number] && take(cq, qps[number])) {
			cq->qp_number = number;
			ex->wr_id = cq->current.wr_id;
			// libfabric takes the cause from vendor_err.
			ex->status = cq->current.status == OK ? IBV_WC_SUCCESS : IBV_WC_GENERAL_ERR;
			return 0;
		}
	}
	return ENOENT;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr) { return next_poll(ex); }
static void end_poll(struct ibv_cq_ex *ex) {}
static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex) { return cq_of(ex)->current.opcode; }
static uint32_t read_vendor_err(struct ibv_cq_ex *ex) { return cq_of(ex)->current.status; }
static uint32_t read_byte_len(struct ibv_cq_ex *ex) { return cq_of(ex)->current.length; }
static uint32_t read_qp_num(struct ibv_cq_ex *ex) { return cq_of(ex)->qp_number; }
static uint32_t read_src_qp(struct ibv_cq_ex *ex) { return cq_of(ex)->current.source_qp; }
static uint32_t read_slid(struct ibv_cq_ex *ex) { return OWN_ADDRESS; }
static unsigned int read_wc_flags(struct ibv_cq_ex *ex) { return 0; }

// The device gives a GID only for a sender that has no address handle here.
static int read_sgid(struct efadv_cq *efa, union ibv_gid *gid) { return -ENOENT; }

struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				  struct efadv_cq_init_attr *efa, uint32_t size)
{
	struct cq *cq = calloc(1, sizeof *cq);
	cq->efa.wc_read_sgid = read_sgid;
	cq->ex = (struct ibv_cq_ex){
		.context = context,
		.cqe = attr->cqe,
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_opcode = read_opcode,
		.read_vendor_err = read_vendor_err,
		.read_byte_len = read_byte_len,
		.read_qp_num = read_qp_num,
		.read_src_qp = read_src_qp,
		.read_slid = read_slid,
		.read_wc_flags = read_wc_flags,
	};
	return &cq->ex;
}

struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *ex) { return &cq_of(ex)->efa; }

int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(cq);
	return 0;
}
