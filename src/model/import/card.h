/* A folder's model card, README.md. */
#ifndef QM_MODEL_IMPORT_CARD_H
#define QM_MODEL_IMPORT_CARD_H

#include <qmill/gguf.h>

/* Writes the licence that the card names, if there is a card. */
qm_status qm_import_card(const char *folder, qm_gguf_writer *writer);

#endif
