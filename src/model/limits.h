/* Limits on a model that is imported or run. Each is several times what any real model needs. */
#ifndef QM_MODEL_LIMITS_H
#define QM_MODEL_LIMITS_H

#include <qmill/op.h>   /* for QM_MAX_HEAD_SIZE */
#include <qmill/text.h> /* for QM_MOST_TOKEN_BYTES */

enum {
    QM_MAX_LAYERS = 4096,
    QM_MAX_EXPERTS = 4096,
    QM_MAX_TAPS = 64,
    QM_MAX_WIDTH = 1 << 20,
    QM_MAX_HEADS = QM_MAX_WIDTH / QM_MAX_HEAD_SIZE,
    QM_MAX_CONTEXT = 1 << 24, /* up to here, a float holds every position exactly */
    QM_MAX_SEQUENCES = 4096,
    QM_MAX_TOKENS = 1 << 21,
    QM_MAX_MERGES = 1 << 21,
    QM_MAX_TEMPLATE_BYTES = 256 << 10,
};

#endif
