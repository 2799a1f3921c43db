/* Ends a stream of text before the first of some strings. */
#ifndef QM_MODEL_GENERATE_STOPS_H
#define QM_MODEL_GENERATE_STOPS_H

#include "model/grow.h"

#include <qmill/generate.h>

typedef struct qm_stops {
    qm_text strings; /* one after the other */
    uint16_t lengths[QM_MOST_STOPS];
    size_t count;
    qm_text recent; /* what the latest call let through, and then what it held back */
    size_t passed;
} qm_stops;

/* Fills a zeroed struct. Release it even after a failure. */
qm_status qm_stops_init(qm_stops *stops, const qm_string *strings, size_t count);
void qm_stops_release(qm_stops *stops);

/* Takes more text. Replaces it with what is now sure to lie before any stop string, which is valid
 * until the next call. */
qm_status qm_stops_filter(qm_stops *stops, qm_string *text, bool *stopped);

/* What is held back, for a stream that has ended in some other way. */
qm_string qm_stops_rest(const qm_stops *stops);

#endif
