/* The order in which the cells of a KV cache were written.
 *
 * Attention's bits depend on the order of its keys. llama.cpp puts a token in any free cell, and
 * gives ggml only a mask. So the plugin remembers each cell's place in its sequence. It knows a
 * cell by its key, since a prompt cache or a copy of a sequence moves cells without the plugin's
 * knowledge. */
#ifndef QM_GGML_CELL_ORDER_H
#define QM_GGML_CELL_ORDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t cell_tag(const void *key, size_t bytes);

/* The two functions below need the lock. The last half million cells that either saw are kept. */
void lock_cell_order(void);
void unlock_cell_order(void);

bool recall_cell(uint64_t tag, uint32_t *place);
void remember_cell(uint64_t tag, uint32_t place);

#endif
