// Queue pairs, and posting receives.
#include "standin.h"

static bool fits(const struct ibv_qp_cap *cap)
{
	return cap->max_send_wr <= MAX_SEND_WR && cap->max_send_sge <= MAX_SEND_SGE && cap->max_inline_data <= MAX_INLINE &&
	       cap->max_recv_sge <= MAX_RECV_SGE && cap->max_recv_wr * cap->max_recv_sge <= MAX_RECV_WR;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr,
				  struct efadv_qp_init_attr *efa, uint32_t size)
{
	struct context *context = context_of(verbs);
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	if (context->can_read)
		operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (attr->send_ops_flags & ~operations || efa->flags)
		return refuse(EOPNOTSUPP);
	if (attr->qp_type != IBV_QPT_DRIVER || !fits(&attr->cap))
		return refuse(EINVAL);
	uint32_t number = context->adapter->qp_count++;
	if (number >= MAX_QPS)
		return refuse(ENOSPC);

	struct qp *qp = context->qps[number] = calloc(1, sizeof *qp + attr->cap.max_send_wr * sizeof *qp->ring);
	qp->ex.qp_base = (struct ibv_qp){
		.context = verbs,
		.qp_context = attr->qp_context,
		.pd = attr->pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.qp_num = number,
		.qp_type = attr->qp_type,
	};
	set_send_operations(&qp->ex);
	qp->cap = attr->cap;
	qp->rnr_retry = RETRY_FOREVER;
	qp->receives = &context->adapter->queues[number];
	qp->receives->depth = attr->cap.max_recv_wr;
	return &qp->ex.qp_base;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp) { return (struct ibv_qp_ex *)qp; }

// It knows only the way from RESET through INIT and RTR to RTS.
int ibv_modify_qp(struct ibv_qp *base, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = (struct qp *)base;
	if (!(mask & IBV_QP_STATE) || attr->qp_state != base->state + 1 || attr->qp_state > IBV_QPS_RTS)
		return EINVAL;
	base->state = attr->qp_state;
	if (mask & IBV_QP_QKEY)
		qp->receives->qkey = attr->qkey;
	if (mask & IBV_QP_RNR_RETRY)
		qp->rnr_retry = attr->rnr_retry;
	if (base->state == IBV_QPS_RTR)
		qp->receives->owner = getpid();
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *base)
{
	((struct qp *)base)->receives->owner = 0;
	context_of(base->context)->qps[base->qp_num] = NULL;
	free(base);
	return 0;
}

int post_recv(struct ibv_qp *base, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)base;
	struct receive_queue *queue = qp->receives;
	for (; wr; wr = wr->next) {
		*bad = wr;
		if (base->state == IBV_QPS_RESET || (uint32_t)wr->num_sge > qp->cap.max_recv_sge)
			return EINVAL;
		if (queue->posted - queue->polled == queue->depth)
			return ENOMEM;
		struct receive *receive = &queue->ring[queue->posted % queue->depth];
		*receive = (struct receive){.completion = {wr->wr_id, IBV_WC_RECV}, .sge_count = wr->num_sge};
		memcpy(receive->sges, wr->sg_list, wr->num_sge * sizeof *wr->sg_list);
		queue->posted++;
	}
	return 0;
}
