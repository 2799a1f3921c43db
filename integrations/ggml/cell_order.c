#include "cell_order.h"

#include "base/common.h"

#include <pthread.h>
#include <string.h>

enum {
    INDEX_BITS = 20,
    ENTRIES = 1 << INDEX_BITS,
    PLACE_BITS = 24,
    PLACE_MASK = (1 << PLACE_BITS) - 1
};

/* Two hash tables. When the young one is half full, it becomes the old one. An entry is the high
 * bits of a tag, and a place. */
static struct {
    uint64_t tables[2][ENTRIES];
    size_t young;
    size_t count;
} memory;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

uint64_t cell_tag(const void *key, size_t bytes) {
    uint64_t words[QM_CACHE_LINE / sizeof(uint64_t)] = {0};
    memcpy(words, key, qm_min(bytes, sizeof words));
    uint64_t tag = 0;
    for (size_t i = 0; i < QM_COUNT(words); i++) {
        tag = (tag ^ words[i]) * 0x9E3779B97F4A7C15U;
        tag ^= tag >> 32;
    }
    return tag | (uint64_t)1 << 63; /* so that no entry is zero */
}

void lock_cell_order(void) {
    pthread_mutex_lock(&lock);
}

void unlock_cell_order(void) {
    pthread_mutex_unlock(&lock);
}

/* The tag's entry, or the empty one where it belongs. */
static uint64_t *find_entry(uint64_t *table, uint64_t tag) {
    size_t i = tag % ENTRIES;
    while (table[i] != 0 && (table[i] ^ tag) >> PLACE_BITS != 0) {
        i = (i + 1) % ENTRIES;
    }
    return &table[i];
}

void remember_cell(uint64_t tag, uint32_t place) {
    if (memory.count == ENTRIES / 2) {
        memory.young ^= 1;
        memory.count = 0;
        memset(memory.tables[memory.young], 0, sizeof memory.tables[0]);
    }
    uint64_t *entry = find_entry(memory.tables[memory.young], tag);
    memory.count += *entry == 0;
    *entry = tag >> PLACE_BITS << PLACE_BITS | (place & PLACE_MASK);
}

bool recall_cell(uint64_t tag, uint32_t *place) {
    const uint64_t young = *find_entry(memory.tables[memory.young], tag);
    const uint64_t entry = young ? young : *find_entry(memory.tables[memory.young ^ 1], tag);
    if (entry == 0) {
        return false;
    }
    *place = entry & PLACE_MASK;
    if (young == 0) {
        remember_cell(tag, *place);
    }
    return true;
}
