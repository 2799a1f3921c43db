/* The conversation of a command, and the options that turn it into a prompt. */
#ifndef QM_CLI_CHAT_H
#define QM_CLI_CHAT_H

#include "cli/args.h"

#include <qmill/text.h>

#include <jansson.h>

typedef struct cli_chat {
    const char *system;
    const char *format;
    const char *template_path;
    const char *reasoning;
    const char *variables_text;
    const char *messages_path;
    char formats[256];
    cli_option table[7];

    qm_chat *template;    /* NULL until cli_chat_open() */
    json_t *variables;    /* NULL, or all that the options give the template */
    qm_message *messages; /* those after any in `variables`; their text is owned here */
    size_t count;
} cli_chat;

/* Returns a table to splice into the command's own. */
const cli_option *cli_chat_options(cli_chat *chat);

/* After parsing: whether any of the options was given, and what is wrong with them or NULL. */
bool cli_chat_is_asked_for(const cli_chat *chat);
const char *cli_chat_find_conflict(const cli_chat *chat);

qm_status cli_chat_open(cli_chat *chat, const qm_tokenizer *tokenizer);
void cli_chat_close(cli_chat *chat);

qm_status cli_chat_add(cli_chat *chat, qm_role role, qm_string text);
/* Leaves out the reply's reasoning, which models do not expect to see again. */
qm_status cli_chat_add_reply(cli_chat *chat, qm_string reply);
void cli_chat_truncate(cli_chat *chat, size_t count);

/* Whether --messages ends in an unfinished reply, which the model is to go on with. */
bool cli_chat_continues_reply(const cli_chat *chat);
qm_status cli_chat_encode(const cli_chat *chat, qm_tokens *tokens);

#endif
