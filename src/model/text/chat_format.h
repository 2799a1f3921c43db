/* The built-in chat formats, and how to tell them from a template. */
#ifndef QM_MODEL_TEXT_CHAT_FORMAT_H
#define QM_MODEL_TEXT_CHAT_FORMAT_H

#include <qmill/text.h>

/* What goes around a message. Special tokens in it are parsed. */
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
    const char *reply_start; /* ends the prompt */
    qm_system_place system_place;
    qm_bos_rule bos;
    bool eos_after_reply;
    bool trims[3]; /* by qm_role: whether messages lose the space around them */

    /* A template is of this format if its outline has all the signs and none of the vetoes, and
     * its every <|marker|> is among `markers`. Both lists end with NULL. */
    const char *signs[5];
    const char *vetoes[4];
    const char *markers;
} qm_chat_format;

/* A format, and what one model's template adds to it. */
typedef struct qm_chat_style {
    qm_chat_format format;
    char *default_system;     /* or NULL; the caller frees it */
    char system_preamble[96]; /* if not empty, there is always a system message and this opens it */
    bool drops_reasoning;     /* earlier replies lose all up to their </think> */
} qm_chat_style;

/* Fails for a template that is over the limit. */
qm_status qm_check_template_length(size_t length);

/* These fill a zeroed struct. */
qm_status qm_chat_style_from_name(const char *name, qm_chat_style *style);
qm_status qm_chat_style_from_template(qm_string source, qm_chat_style *style);

#endif
