#include "stage/schedule.h"

/* Holds the quantized activations of a usual batch in one stage, and stays inside a usual L3. */
enum { DEFAULT_SHARED_BYTES = 16 << 20, MOST_SHARED_BYTES = 1 << 30, MOST_PRIVATE_BYTES = 4 << 20 };

size_t qm_least_scratch(uint32_t threads) {
    return QM_LEAST_SHARED_BYTES + (size_t)threads * QM_LEAST_PRIVATE_BYTES;
}

qm_status qm_check_scratch(size_t budget, uint32_t threads) {
    const size_t least = qm_least_scratch(threads);
    if (budget < least) {
        return QM_FAIL(
            QM_ERR_LIMIT,
            "a scratchpad of %zu bytes is too small: the least for %u thread%s is %zu bytes (%zuK)",
            budget, threads, threads == 1 ? "" : "s", least, least >> 10);
    }
    return QM_OK;
}

void qm_limits_set_scratch(qm_limits *limits, size_t budget) {
    size_t private_bytes = qm_min(limits->l2_bytes / 2, MOST_PRIVATE_BYTES);
    if (budget != 0) {
        private_bytes = qm_min(private_bytes, budget / 2 / limits->threads);
    }
    limits->private_bytes =
        qm_max(QM_LEAST_PRIVATE_BYTES, qm_round_down(private_bytes, QM_CACHE_LINE));
    const size_t rest =
        budget ? budget - limits->threads * limits->private_bytes : DEFAULT_SHARED_BYTES;
    limits->shared_bytes = qm_round_down(qm_min(rest, MOST_SHARED_BYTES), QM_CACHE_LINE);
}
