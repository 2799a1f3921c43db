/* tokenizer.model is a protocol buffer. Of its fields, by number, we need:
 *
 *   1 piece, repeated   1 text, 2 score, 3 kind
 *   2 trainer           3 algorithm, 35 byte fallback
 *   3 normalizer        2 character map, 3 space prefix, 4 removal of extra spaces
 */
#include "model/import/tokens.h"

#include "base/common.h"

#include <string.h>

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_KIND = 3 };
enum { TRAINER_ALGORITHM = 3, TRAINER_BYTE_FALLBACK = 35 };
enum { NORMALIZER_MAP = 2, NORMALIZER_SPACE_PREFIX = 3, NORMALIZER_SQUEEZES_SPACES = 4 };
enum { ALGORITHM_UNIGRAM = 1, ALGORITHM_BPE = 2 };

enum { MAX_FILE_BYTES = 32 << 20 };

typedef struct field {
    uint64_t number;
    uint64_t integer; /* of a varint */
    qm_string bytes;  /* of the other wire types */
} field;

static bool take_bytes(qm_string *message, uint64_t length, qm_string *bytes) {
    if (length > message->length) {
        return false;
    }
    *bytes = (qm_string){message->data, length};
    *message = (qm_string){message->data + length, message->length - length};
    return true;
}

static bool take_varint(qm_string *message, uint64_t *value) {
    *value = 0;
    qm_string byte;
    for (unsigned shift = 0; shift < 64 && take_bytes(message, 1, &byte); shift += 7) {
        *value |= (uint64_t)(byte.data[0] & 0x7F) << shift;
        if ((byte.data[0] & 0x80) == 0) {
            return true;
        }
    }
    return false;
}

static bool take_field(qm_string *message, field *taken) {
    uint64_t tag = 0;
    uint64_t length = 0;
    if (!take_varint(message, &tag)) {
        return false;
    }
    *taken = (field){.number = tag >> 3};
    switch (tag & 7) {
    case WIRE_VARINT:
        return take_varint(message, &taken->integer);
    case WIRE_64_BITS:
        return take_bytes(message, 8, &taken->bytes);
    case WIRE_BYTES:
        return take_varint(message, &length) && take_bytes(message, length, &taken->bytes);
    case WIRE_32_BITS:
        return take_bytes(message, 4, &taken->bytes);
    default:
        return false;
    }
}

/* Finds a field by number. A missing one has the integer `otherwise`, and no bytes. */
static field find_field(qm_string message, uint64_t number, uint64_t otherwise) {
    field found;
    while (take_field(&message, &found)) {
        if (found.number == number) {
            return found;
        }
    }
    return (field){.integer = otherwise};
}

static qm_status corrupt(void) {
    return QM_FAIL(QM_ERR_DATA, "tokenizer.model is truncated, or is not a SentencePiece model");
}

static qm_status read_piece(qm_string piece, uint64_t id, qm_token_list *list) {
    const qm_string text = find_field(piece, PIECE_TEXT, 0).bytes;
    const qm_string score = find_field(piece, PIECE_SCORE, 0).bytes;
    const uint64_t kind = find_field(piece, PIECE_KIND, QM_TOKEN_NORMAL).integer;
    if (text.length == 0 || kind < QM_TOKEN_NORMAL || kind > QM_TOKEN_BYTE) {
        return corrupt();
    }
    QM_TRY(qm_token_list_set(list, id, text, (int32_t)kind));
    if (score.length == sizeof(float)) {
        memcpy(&list->scores[id], score.data, sizeof(float));
    }
    return QM_OK;
}

/* Names a setting that a GGUF's "llama" tokenizer cannot express, or returns NULL if there is
 * none. */
static const char *unsupported_setting(qm_string trainer, qm_string normalizer) {
    if (find_field(trainer, TRAINER_ALGORITHM, ALGORITHM_UNIGRAM).integer != ALGORITHM_BPE) {
        return "a model_type other than BPE, such as unigram";
    }
    if (!find_field(trainer, TRAINER_BYTE_FALLBACK, false).integer) {
        return "no byte_fallback";
    }
    if (find_field(normalizer, NORMALIZER_MAP, 0).bytes.length > 0) {
        return "Unicode normalization";
    }
    if (find_field(normalizer, NORMALIZER_SQUEEZES_SPACES, true).integer) {
        return "remove_extra_whitespaces";
    }
    return NULL;
}

qm_status qm_sentencepiece_read(qm_string contents, qm_token_list *list) {
    if (contents.length > MAX_FILE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "tokenizer.model is too large; the limit is %d MiB",
                       MAX_FILE_BYTES >> 20);
    }
    const qm_string trainer = find_field(contents, MODEL_TRAINER, 0).bytes;
    const qm_string normalizer = find_field(contents, MODEL_NORMALIZER, 0).bytes;
    if (trainer.data == NULL || normalizer.data == NULL) {
        return corrupt();
    }
    const char *setting = unsupported_setting(trainer, normalizer);
    if (setting != NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tokenizer.model: qmill cannot import one with %s",
                       setting);
    }
    list->space_prefix = find_field(normalizer, NORMALIZER_SPACE_PREFIX, true).integer != 0;

    uint64_t id = 0;
    while (contents.length > 0) {
        field next;
        if (!take_field(&contents, &next)) {
            return corrupt();
        }
        if (next.number == MODEL_PIECE) {
            QM_TRY(read_piece(next.bytes, id++, list));
        }
    }
    return id > 0 ? QM_OK : corrupt();
}
