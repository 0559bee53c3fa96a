// Building a batch of work requests. One that breaks a limit fails the whole batch, at its end.
#include "standin.h"

static struct qp *qp_of(struct ibv_qp_ex *ex) { return (struct qp *)ex; }

static struct send *current(struct qp *qp)
{
	static struct send discarded;
	return qp->build_error ? &discarded : &qp->ring[(qp->built - 1) % qp->cap.max_send_wr];
}

static void start(struct ibv_qp_ex *ex)
{
	struct qp *qp = qp_of(ex);
	qp->built = qp->posted;
	qp->build_error = ex->qp_base.state == IBV_QPS_RTS ? 0 : EINVAL;
}

static struct send *add(struct qp *qp, enum ibv_wc_opcode opcode)
{
	if (qp->built++ - qp->polled == qp->cap.max_send_wr)
		qp->build_error = ENOMEM;
	*current(qp) = (struct send){.completion = {qp->ex.wr_id, opcode}};
	return current(qp);
}

static void add_send(struct ibv_qp_ex *ex) { add(qp_of(ex), IBV_WC_SEND); }

static void add_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_start)
{
	if (!context_of(ex->qp_base.context)->can_read)
		qp_of(ex)->build_error = EOPNOTSUPP;
	struct send *send = add(qp_of(ex), IBV_WC_RDMA_READ);
	send->rkey = rkey;
	send->remote_start = remote_start;
}

static void set_sges(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *sges)
{
	struct qp *qp = qp_of(ex);
	struct send *send = current(qp);
	if (count > (send->completion.opcode == IBV_WC_RDMA_READ ? 1 : qp->cap.max_send_sge)) {
		qp->build_error = EINVAL;
		return;
	}
	send->sge_count = count;
	memcpy(send->sges, sges, count * sizeof *sges);
}

static void set_inline_data(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *pieces)
{
	struct qp *qp = qp_of(ex);
	struct send *send = current(qp);
	size_t length = 0;
	for (size_t i = 0; i < count; i++) {
		if (length + pieces[i].length > qp->cap.max_inline_data) {
			qp->build_error = EINVAL;
			return;
		}
		memcpy(send->inline_data + length, pieces[i].addr, pieces[i].length);
		length += pieces[i].length;
	}
	send->is_inline = true;
	send->sge_count = 1;
	send->sges[0] = (struct ibv_sge){.addr = (uintptr_t)send->inline_data, .length = length};
}

static void set_destination(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
	struct send *send = current(qp_of(ex));
	send->destination = number;
	send->qkey = qkey;
}

static int complete(struct ibv_qp_ex *ex)
{
	struct qp *qp = qp_of(ex);
	if (qp->build_error)
		return qp->build_error;
	qp->posted = qp->built;
	transmit(qp);
	return 0;
}

void set_send_operations(struct ibv_qp_ex *ex)
{
	ex->wr_start = start;
	ex->wr_send = add_send;
	ex->wr_rdma_read = add_read;
	ex->wr_set_sge_list = set_sges;
	ex->wr_set_inline_data_list = set_inline_data;
	ex->wr_set_ud_addr = set_destination;
	ex->wr_complete = complete;
}
