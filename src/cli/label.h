/* The labels that the decoder gives its ops: "blk.12.ffn_up" is "ffn_up" in layer 12. */
#ifndef QM_CLI_LABEL_H
#define QM_CLI_LABEL_H

enum { CLI_NO_LAYER = -1 };

typedef struct cli_label {
    const char *name; /* points into the text */
    long layer;
} cli_label;

/* A text of any other form is all name, in CLI_NO_LAYER. */
cli_label cli_split_label(const char *text);

#endif
