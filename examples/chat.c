/* Asks a model one question, and prints the likeliest answer as it comes.
 *
 *     chat model.gguf 'Why is the sky blue?' */
#include <qmill/model.h>
#include <qmill/text.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 128 };

static void check(qm_status status) {
    if (status != QM_OK) {
        fprintf(stderr, "chat: %s\n", qm_last_error());
        exit(1);
    }
}

static void answer(qm_model *model, const qm_tokenizer *tokenizer, const qm_tokens *prompt) {
    const uint32_t vocab_size = qm_model_get_info(model)->vocab_size;
    float *logits = calloc(vocab_size, sizeof *logits);
    qm_context *context = NULL;
    qm_sampler *sampler = NULL;
    qm_detokenizer *detokenizer = NULL;
    check(logits != NULL ? QM_OK : qm_fail(QM_ERR_MEMORY, "out of memory"));
    check(qm_context_create(model, NULL, &context));
    check(qm_sampler_create(vocab_size, NULL, &sampler));
    check(qm_detokenizer_create(tokenizer, QM_DECODE_NEW_TEXT, &detokenizer));

    check(qm_context_eval(context, prompt->ids, prompt->count, 1, logits));
    for (int count = 0; count < MAX_TOKENS; count++) {
        int32_t token = QM_NO_TOKEN;
        check(qm_sampler_pick(sampler, logits, NULL, 0, &token));
        if (qm_tokenizer_is_end(tokenizer, token)) {
            break;
        }
        qm_string text;
        check(qm_detokenizer_push(detokenizer, token, &text));
        fwrite(text.data, 1, text.length, stdout);
        fflush(stdout);
        check(qm_context_eval(context, &token, 1, 1, logits));
    }
    putchar('\n');

    qm_detokenizer_release(detokenizer);
    qm_sampler_release(sampler);
    qm_context_release(context);
    free(logits);
}

int main(int argc, char **argv) {
    qm_gguf *file = NULL;
    qm_device *cpu = NULL;
    qm_model *model = NULL;
    qm_tokenizer *tokenizer = NULL;
    qm_chat *chat = NULL;
    check(argc == 3 ? QM_OK : qm_fail(QM_ERR_ARGUMENT, "usage: chat MODEL QUESTION"));
    check(qm_gguf_open(argv[1], &file));
    check(qm_device_open("cpu", NULL, &cpu));
    check(qm_model_load(cpu, file, &model));
    check(qm_tokenizer_load(file, &tokenizer));
    check(qm_chat_create(tokenizer, NULL, &chat));

    const qm_message question = {QM_ROLE_USER, {argv[2], strlen(argv[2])}};
    qm_tokens prompt = {0};
    check(qm_chat_encode(chat, &question, 1, &prompt));
    answer(model, tokenizer, &prompt);

    qm_tokens_release(&prompt);
    qm_chat_release(chat);
    qm_tokenizer_release(tokenizer);
    qm_model_release(model);
    qm_device_close(cpu);
    qm_gguf_close(file);
    return 0;
}
