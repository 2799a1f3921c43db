#include "base/common.h"
#include "base/subprocess.h"
#include "cli/bench/trial.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WORDS = 64, ADDED_WORDS = 24 };

struct cli_peer {
    const char *words[MOST_WORDS + ADDED_WORDS];
    size_t own_words;
    size_t word_count;
    char numbers[ADDED_WORDS][24];
    bool depth_by_gp; /* ik_llama.cpp has "-gp DEPTH,TOKENS" in place of "-d DEPTH" */
    qm_subprocess run;
    char text[]; /* the words */
};

static qm_status split_words(cli_peer *peer, const char *command) {
    char *end = peer->text;
    for (command += strspn(command, " \t"); *command != '\0'; command += strspn(command, " \t")) {
        if (peer->own_words == MOST_WORDS) {
            return QM_FAIL(QM_ERR_ARGUMENT, "the peer's command has over %d words", MOST_WORDS);
        }
        peer->words[peer->own_words++] = end;
        char quote = '\0';
        for (; *command != '\0' && (quote != '\0' || strchr(" \t", *command) == NULL); command++) {
            if (*command == quote) {
                quote = '\0';
            } else if (quote == '\0' && strchr("'\"", *command) != NULL) {
                quote = *command;
            } else {
                *end++ = *command;
            }
        }
        *end++ = '\0';
    }
    return peer->own_words > 0 ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "the peer's command is empty");
}

static qm_status execute(cli_peer *peer) {
    peer->words[peer->word_count] = NULL;
    return qm_subprocess_run(peer->words, &peer->run);
}

static qm_status ask_for_help(cli_peer *peer) {
    peer->word_count = peer->own_words;
    peer->words[peer->word_count++] = "--help";
    QM_TRY(execute(peer));
    peer->depth_by_gp = strstr(peer->run.output, " -gp ") != NULL;
    return QM_OK;
}

qm_status cli_peer_open(const char *command, cli_peer **peer) {
    *peer = calloc(1, sizeof **peer + strlen(command) + 1);
    QM_TRY(*peer ? split_words(*peer, command) : qm_out_of_memory());
    return ask_for_help(*peer);
}

void cli_peer_close(cli_peer *peer) {
    free(peer);
}

static void add_option(cli_peer *peer, const char *name, const char *value) {
    peer->words[peer->word_count++] = name;
    peer->words[peer->word_count++] = value;
}

/* Returns the number's text, which has room to be added to. */
static char *add_number(cli_peer *peer, const char *name, size_t number) {
    char *text = peer->numbers[peer->word_count - peer->own_words];
    snprintf(text, sizeof peer->numbers[0], "%zu", number);
    add_option(peer, name, text);
    return text;
}

static qm_status add_trial(cli_peer *peer, const cli_trial *trial, size_t repetitions) {
    const bool by_gp = peer->depth_by_gp && trial->depth > 0;
    if (by_gp && trial->prompt > 0) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "this peer cannot time a prompt at depth: add -p 0");
    }
    peer->word_count = peer->own_words;
    add_option(peer, "-m", trial->model_path);
    add_option(peer, "-o", "json");
    if (trial->key_type != NULL) {
        add_option(peer, "-ctk", trial->key_type);
    }
    if (trial->value_type != NULL) {
        add_option(peer, "-ctv", trial->value_type);
    }
    add_number(peer, "-t", trial->threads);
    add_number(peer, "-r", repetitions);
    add_number(peer, "-p", trial->prompt);
    add_number(peer, "-n", by_gp ? 0 : trial->generated);
    if (by_gp) {
        char *pair = add_number(peer, "-gp", trial->depth);
        snprintf(pair + strlen(pair), 12, ",%u", trial->generated);
    } else if (trial->depth > 0) {
        add_number(peer, "-d", trial->depth);
    }
    return QM_OK;
}

static const char *last_line(char *text) {
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == '\n') {
        text[--length] = '\0';
    }
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

/* Some peers print a log around their JSON and inside it, so only the one array is parsed. */
static qm_status take_samples(const cli_peer *peer, size_t skipped, size_t wanted,
                              cli_samples *samples) {
    static const char key[] = "\"samples_ts\":";
    const char *found = strstr(peer->run.output, key);
    if (found != NULL && strstr(found + 1, key) != NULL) {
        return QM_FAIL(
            QM_ERR_ARGUMENT,
            "the peer ran several tests: leave -m, -t, -p, -n and lists out of its options");
    }
    json_t *array = found ? json_loads(found + strlen(key), JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    bool valid = json_array_size(array) == skipped + wanted;
    for (size_t i = skipped; valid && i < skipped + wanted; i++) {
        const double speed = json_number_value(json_array_get(array, i));
        samples->values[samples->count++] = speed;
        valid = speed > 0;
    }
    json_decref(array);
    return valid ? QM_OK
                 : QM_FAIL(QM_ERR_DATA, "'%s' did not print llama-bench's JSON, with samples_ts",
                           peer->words[0]);
}

qm_status cli_peer_run(cli_peer *peer, cli_trial *trial, size_t samples) {
    /* A peer may warm up with just one token, so its first sample is dropped, unless filling the
     * context has warmed it. */
    const size_t skipped = trial->depth == 0;
    QM_TRY(add_trial(peer, trial, skipped + samples));
    QM_TRY(execute(peer));
    if (!peer->run.succeeded) {
        return QM_FAIL(QM_ERR_IO, "'%s' failed: %s", peer->words[0],
                       last_line(peer->run.complaints));
    }
    return take_samples(peer, skipped, samples, &trial->theirs);
}
