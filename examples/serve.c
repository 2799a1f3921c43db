/* Answers several questions at once, on one thread, and prints each answer when it is whole. They
 * share passes of the model, so together they take little longer than one.
 *
 *     serve model.gguf 'Why is the sky blue?' 'Name three fruits.' */
#include <qmill/generate.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 64, MOST_QUESTIONS = 16 };

typedef struct conversation {
    const char *question;
    qm_request *request;
    char answer[MAX_TOKENS * 64];
    size_t length;
} conversation;

static void check(qm_status status) {
    if (status != QM_OK) {
        fprintf(stderr, "serve: %s\n", qm_last_error());
        exit(1);
    }
}

static void ask(qm_generator *generator, const qm_chat *chat, conversation *c) {
    const qm_message message = {QM_ROLE_USER, {c->question, strlen(c->question)}};
    qm_tokens prompt = {0};
    check(qm_chat_encode(chat, &message, 1, &prompt));
    const qm_request_options options = {
        .size = sizeof options,
        .prompt = prompt.ids,
        .prompt_count = prompt.count,
        .max_tokens = MAX_TOKENS,
        .decode_flags = QM_DECODE_NEW_TEXT,
    };
    check(qm_request_start(generator, &options, &c->request));
    qm_tokens_release(&prompt);
}

/* Returns whether the answer is whole. */
static bool take_piece(conversation *c) {
    qm_piece piece = {.size = sizeof piece};
    check(qm_request_next(c->request, &piece));
    const bool fits = piece.text.length <= sizeof c->answer - c->length;
    if (fits) {
        memcpy(c->answer + c->length, piece.text.data, piece.text.length);
        c->length += piece.text.length;
    }
    return !fits || piece.finish != QM_FINISH_NONE;
}

static void answer_all(conversation *conversations, int count) {
    for (int open = count, i = 0; open > 0; i = (i + 1) % count) {
        conversation *c = &conversations[i];
        if (c->request != NULL && take_piece(c)) {
            printf("> %s\n%.*s\n\n", c->question, (int)c->length, c->answer);
            qm_request_release(c->request);
            c->request = NULL;
            open--;
        }
    }
}

int main(int argc, char **argv) {
    qm_gguf *file = NULL;
    qm_device *cpu = NULL;
    qm_model *model = NULL;
    qm_tokenizer *tokenizer = NULL;
    qm_chat *chat = NULL;
    qm_generator *generator = NULL;
    const int count = argc - 2;
    if (count < 1 || count > MOST_QUESTIONS) {
        check(
            qm_fail(QM_ERR_ARGUMENT, "usage: serve MODEL QUESTION... (up to %d)", MOST_QUESTIONS));
    }
    check(qm_gguf_open(argv[1], &file));
    check(qm_device_open("cpu", NULL, &cpu));
    check(qm_model_load(cpu, file, &model));
    check(qm_tokenizer_load(file, &tokenizer));
    check(qm_chat_create(tokenizer, NULL, &chat));
    check(qm_generator_create(model, tokenizer, NULL, &generator));

    static conversation conversations[MOST_QUESTIONS];
    for (int i = 0; i < count; i++) {
        conversations[i].question = argv[2 + i];
        ask(generator, chat, &conversations[i]);
    }
    answer_all(conversations, count);

    qm_generator_release(generator);
    qm_chat_release(chat);
    qm_tokenizer_release(tokenizer);
    qm_model_release(model);
    qm_device_close(cpu);
    qm_gguf_close(file);
    return 0;
}
