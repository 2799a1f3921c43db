/* The built-in chat formats, and how to recognise which of them a Jinja template writes. */
#ifndef QM_MODEL_TEXT_CHAT_FORMAT_H
#define QM_MODEL_TEXT_CHAT_FORMAT_H

#include <qmill/text.h>

/* The text before and after a message. The spellings of special tokens in it become those
 * tokens. */
typedef struct qm_chat_frame {
    const char *open;
    const char *close;
} qm_chat_frame;

typedef enum qm_system_place {
    QM_SYSTEM_OWN_TURN,
    QM_SYSTEM_IN_FIRST_USER_TURN,
    QM_SYSTEM_IN_LAST_USER_TURN,
} qm_system_place;

typedef enum qm_bos_rule { QM_BOS_IF_ASKED, QM_BOS_ONCE, QM_BOS_EACH_USER_TURN } qm_bos_rule;

typedef struct qm_chat_format {
    const char *name;
    qm_chat_frame frames[3]; /* by qm_role */
    const char *reply_start; /* goes after the last message, to open the model's reply */
    qm_system_place system_place;
    qm_bos_rule bos;
    bool eos_after_reply;
    bool trims[3]; /* by qm_role: whether leading and trailing white space is removed */

    /* A template has this format if its outline (outline.h) contains every string in `signs` and
     * none in `vetoes`, and if each <|marker|> in it is listed in `markers`. Both arrays end with
     * NULL. */
    const char *signs[5];
    const char *vetoes[4];
    const char *markers;
} qm_chat_format;

/* A format, and what one model's template adds to it. */
typedef struct qm_chat_style {
    qm_chat_format format;
    char *default_system;     /* or NULL; the caller frees it */
    char system_preamble[96]; /* if not empty, a system message is always sent, and starts so */
    bool drops_reasoning;     /* earlier replies lose their text up to the end of </think> */
} qm_chat_style;

/* Fails for a template that is longer than QM_MAX_TEMPLATE_BYTES. */
qm_status qm_check_template_length(size_t length);

/* These fill a zeroed struct. */
qm_status qm_chat_style_from_name(const char *name, qm_chat_style *style);
qm_status qm_chat_style_from_template(qm_string source, qm_chat_style *style);

#endif
