/* A merge sort of indices. qsort() is not stable, and a comparison may jump out with a failure. */
#include "model/jinja/value.h"

typedef struct sorter {
    jinja *j;
    const jinja_value *keys;
    int direction;
    size_t *order;
    size_t *merged;
} sorter;

static void merge(const sorter *s, size_t first, size_t middle, size_t end) {
    size_t left = first;
    size_t right = middle;
    for (size_t at = first; at < end; at++) {
        bool takes_left = right == end;
        if (left < middle && right < end) {
            const int order =
                qm_jinja_compare(s->j, s->keys[s->order[left]], s->keys[s->order[right]]);
            takes_left = order * s->direction <= 0;
        }
        s->merged[at] = s->order[takes_left ? left++ : right++];
    }
}

jinja_value qm_jinja_sorted(jinja *j, const jinja_list *items, const jinja_list *keys,
                            bool reversed) {
    const size_t count = items->count;
    sorter s = {j, keys->items, reversed ? -1 : 1, qm_jinja_allocate(j, count, sizeof(size_t)),
                qm_jinja_allocate(j, count, sizeof(size_t))};
    for (size_t i = 0; i < count; i++) {
        s.order[i] = i;
    }
    for (size_t run = 1; run < count; run *= 2) {
        qm_jinja_spend(j, count);
        for (size_t first = 0; first < count; first += 2 * run) {
            merge(&s, first, qm_min(first + run, count), qm_min(first + 2 * run, count));
        }
        size_t *const spare = s.order;
        s.order = s.merged;
        s.merged = spare;
    }
    const jinja_value sorted = qm_jinja_container(j, JINJA_LIST);
    for (size_t i = 0; i < count; i++) {
        qm_jinja_append(j, sorted.list, items->items[s.order[i]]);
    }
    return sorted;
}
