/* Reading the fields of config.json. The first failure is kept, and later reads return harmless
 * values, so a series of reads needs only one check of `status`. */
#ifndef QM_MODEL_IMPORT_SETTINGS_H
#define QM_MODEL_IMPORT_SETTINGS_H

#include "model/arch/shared/config.h"
#include "model/import/json.h"

/* What transformers assumes where config.json is silent. A list ends at the first without a key. */
typedef struct qm_default {
    const char *key;
    double value;
} qm_default;

enum { QM_MOST_DEFAULTS = 10 };

typedef struct qm_settings {
    const json_t *json; /* of the language model */
    const qm_default *defaults;
    qm_status status;
} qm_settings;

/* As `otherwise`, this makes a field required. */
enum { QM_NO_DEFAULT = 0 };

/* A positive number from `object`, which is config.json or a part of it. A field that is missing or
 * null gives `otherwise`, or its default if it is one of config.json's own. */
uint32_t qm_settings_count(qm_settings *settings, const json_t *object, const char *key,
                           uint32_t otherwise);
double qm_settings_real(qm_settings *settings, const json_t *object, const char *key,
                        double otherwise);

/* A positive count of config.json's own, up to a limit. */
uint32_t qm_settings_size(qm_settings *settings, const char *key, uint32_t otherwise,
                          uint32_t most);

/* The same, but it may be zero, and is if the field is null. */
uint32_t qm_settings_whole(qm_settings *settings, const char *key, uint32_t otherwise,
                           uint32_t most);

/* A field that is null is false, and so is one that is missing and has no default. */
bool qm_settings_flag(qm_settings *settings, const char *key);

/* A layer's entry in a list that must have one for each layer. NULL if there is no list. */
const json_t *qm_settings_layer_entry(qm_settings *settings, const char *key,
                                      const qm_config *config, uint32_t index);

/* These fail with "'KEY' must be WANTED", "'KEY' is COUNT; the limit is MOST" and "qmill cannot
 * import WHAT". */
void qm_settings_require(qm_settings *settings, bool holds, const char *key, const char *wanted);
void qm_settings_limit(qm_settings *settings, uint32_t count, const char *key, uint32_t most);
void qm_settings_refuse_if(qm_settings *settings, bool present, const char *what);

/* transformers 4 writes rope_scaling, and version 5 rope_parameters. NULL if there is neither. */
const json_t *qm_settings_rope(const qm_settings *settings);

/* Groups of fields that several model types have, in shared_settings.c. */

/* attention_bias and mlp_bias. */
void qm_settings_read_biases(qm_settings *settings, qm_config *config);

/* Gives the usual layer its window. A null sliding_window means none, and a missing one means
 * `if_missing`, where 0 is none. */
void qm_settings_read_window(qm_settings *settings, uint32_t if_missing, qm_config *config);

/* Whether layer_types says that a layer is of this type. The only other is full_attention. */
bool qm_settings_layer_is(qm_settings *settings, const qm_config *config, uint32_t index,
                          const char *type, bool if_missing);

/* Takes the window away from a layer that does not slide. */
void qm_settings_read_layer_type(qm_settings *settings, qm_config *config, uint32_t index,
                                 bool slides_if_missing);

/* The same two for Qwen: there is a window only with use_sliding_window, and without layer_types
 * the first max_window_layers layers do not slide. */
void qm_settings_read_qwen_window(qm_settings *settings, qm_config *config);
void qm_settings_read_qwen_layer(qm_settings *settings, qm_config *config, uint32_t index);

void qm_settings_read_experts(qm_settings *settings, const char *width_key, qm_config *config);
void qm_settings_read_gemma(qm_settings *settings, uint32_t usual_window, qm_config *config);
void qm_settings_read_delta_net(qm_settings *settings, qm_config *config);
void qm_settings_check_delta_layer(qm_settings *settings, qm_config *config, uint32_t index);

#endif
