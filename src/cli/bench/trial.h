/* One of llama-bench's tests: a prompt or a generation, at some depth of context. */
#ifndef QM_CLI_BENCH_TRIAL_H
#define QM_CLI_BENCH_TRIAL_H

#include "cli/compute.h"

enum { CLI_MOST_ROUNDS = 100, CLI_MOST_SAMPLES = 1000 };

/* Tokens per second. */
typedef struct cli_samples {
    double values[CLI_MOST_SAMPLES];
    size_t count;
} cli_samples;

typedef struct cli_trial {
    const char *model_path;
    uint32_t threads;
    uint32_t batch;  /* 0: the default */
    uint32_t prompt; /* tokens; this or `generated` is zero */
    uint32_t generated;
    uint32_t depth;
    uint32_t sequences;   /* that generate together, each at that depth */
    const char *key_type; /* NULL for the default */
    const char *value_type;
    cli_samples ours;
    cli_samples theirs;
} cli_trial;

/* Another program that takes llama-bench's options and prints its JSON. */
typedef struct cli_peer cli_peer;

/* Splits the command into words at spaces, outside quotes. No shell ever sees it. */
qm_status cli_peer_open(const char *command, cli_peer **peer);
void cli_peer_close(cli_peer *peer);

/* Runs the peer once, and adds `samples` warm samples to trial->theirs. */
qm_status cli_peer_run(cli_peer *peer, cli_trial *trial, size_t samples);

/* Fills in the samples, with the model that `compute` has loaded. The peer is optional. */
qm_status cli_trial_run(cli_trial *trial, cli_compute *compute, cli_peer *peer, size_t rounds);

#endif
