#include "model/generate/stops.h"

#include "base/common.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

/* Only valid UTF-8 is sure to match at the edges of characters. */
static qm_status check_string(qm_string string) {
    if (string.data == NULL || string.length == 0 || string.length > QM_MOST_STOP_BYTES) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a stop string has 1 to %d bytes", QM_MOST_STOP_BYTES);
    }
    for (size_t at = 0; at < string.length;) {
        const size_t length = qm_utf8_decode(string.data + at, string.length - at, &(uint32_t){0});
        if (length == 0) {
            return QM_FAIL(QM_ERR_ARGUMENT, "a stop string is not valid UTF-8");
        }
        at += length;
    }
    return QM_OK;
}

qm_status qm_stops_init(qm_stops *stops, const qm_string *strings, size_t count) {
    if (count > QM_MOST_STOPS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a request has at most %d stop strings, not %zu",
                       QM_MOST_STOPS, count);
    }
    QM_TRY(count > 0 ? qm_check_pointer(strings, "stops") : QM_OK);
    for (size_t i = 0; i < count; i++) {
        QM_TRY(check_string(strings[i]));
        QM_TRY(qm_text_append(&stops->strings, strings[i].data, strings[i].length));
        stops->lengths[stops->count++] = (uint16_t)strings[i].length;
    }
    return QM_OK;
}

void qm_stops_release(qm_stops *stops) {
    free(stops->strings.data);
    free(stops->recent.data);
}

/* The first place in the recent text where a stop string lies whole, or else the text's length.
 * With `partly`, a string may run past the end. */
static size_t find_stop(const qm_stops *stops, bool partly) {
    const qm_text *text = &stops->recent;
    for (size_t at = 0; at < text->length; at++) {
        const char *string = stops->strings.data;
        for (size_t i = 0; i < stops->count; string += stops->lengths[i++]) {
            const size_t length = qm_min(stops->lengths[i], text->length - at);
            if ((partly || length == stops->lengths[i]) &&
                memcmp(text->data + at, string, length) == 0) {
                return at;
            }
        }
    }
    return text->length;
}

qm_status qm_stops_filter(qm_stops *stops, qm_string *text, bool *stopped) {
    qm_text *recent = &stops->recent;
    if (stops->passed > 0) {
        recent->length -= stops->passed;
        memmove(recent->data, recent->data + stops->passed, recent->length);
        stops->passed = 0;
    }
    QM_TRY(qm_text_append(recent, text->data, text->length));
    const size_t stop = find_stop(stops, false);
    *stopped = stop < recent->length;
    recent->length = stop;
    stops->passed = *stopped ? stop : find_stop(stops, true);
    *text = (qm_string){recent->data, stops->passed};
    return QM_OK;
}

qm_string qm_stops_rest(const qm_stops *stops) {
    const size_t length = stops->recent.length - stops->passed;
    return (qm_string){length > 0 ? stops->recent.data + stops->passed : "", length};
}
