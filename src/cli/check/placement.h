/* Putting contiguous operands on a device, laid out so that mistakes show. */
#ifndef QM_CLI_CHECK_PLACEMENT_H
#define QM_CLI_CHECK_PLACEMENT_H

#include "op/op.h"

/* The gaps in inputs are filled with this byte, which makes a NaN in every float type. */
enum { CHECK_NAN_BYTE = 0xFF };

typedef enum check_arrangement {
    CHECK_CONTIGUOUS,
    CHECK_STRIDED,   /* an offset, and a gap after each row and slice */
    CHECK_UNALIGNED, /* the same, with gaps of one byte */
    CHECK_PERMUTED,  /* dimensions 1 to 3 in reverse order */
} check_arrangement;

/* Memory for one operand at a time, which ends at a guard page. Start from a zeroed struct. */
typedef struct check_slot {
    uint8_t *pages;
    size_t capacity;
    uint8_t *start;
    size_t bytes;
    uint8_t gap_byte;
    qm_tensor tensor;
} check_slot;

/* Sets slot->tensor to a copy of `data`, whose type and shape are those of `view`. */
qm_status check_slot_place(check_slot *slot, qm_device *device, const qm_tensor *view,
                           const uint8_t *data, check_arrangement arrangement, uint8_t gap_byte);

/* The same through qm_weights_load(). Fails if the weights do not read back as they were. */
qm_status check_slot_load_weights(check_slot *slot, qm_device *device, const qm_tensor *view,
                                  const uint8_t *data);

/* Copies a placed tensor back out. Fails if a byte between its rows has changed. */
qm_status check_slot_collect(check_slot *slot, uint8_t *data);

/* Releases the tensor's buffer, and keeps the memory for the next. */
void check_slot_clear(check_slot *slot);
void check_slot_free(check_slot *slot);

#endif
