#include "model/import/names.h"

#include "base/common.h"

#include <stdio.h>

static const qm_checkpoint_names layouts[] = {
    {.body = "model.", .output = ""},
    {.body = "model.language_model.", .output = ""},
    {.body = "language_model.model.", .output = "language_model."},
};

static const char *const mtp_names[QM_LAYER_ROLES] = {
    [QM_TENSOR_HEAD_TOKEN_NORM] = "mtp.pre_fc_norm_embedding.weight",
    [QM_TENSOR_HEAD_STATE_NORM] = "mtp.pre_fc_norm_hidden.weight",
    [QM_TENSOR_HEAD_JOIN] = "mtp.fc.weight",
    [QM_TENSOR_HEAD_OUTPUT_NORM] = "mtp.norm.weight",
};

qm_tensor_name qm_checkpoint_name(const qm_checkpoint_names *names, qm_tensor_role role,
                                  uint32_t layer) {
    const qm_model_type *type = names->imported->type;
    const char *own = type->tensor_names[role];
    const char *stem = own ? own : qm_tensor_defs[role].checkpoint_name;
    qm_tensor_name name;
    if (role >= QM_LAYER_ROLES) {
        snprintf(name.text, sizeof name.text, "%s%s",
                 role == QM_TENSOR_OUTPUT ? names->output : names->body, stem);
    } else if (!type->has_mtp_module || layer < names->imported->config.layer_count) {
        snprintf(name.text, sizeof name.text, "%slayers.%u.%s", names->body, layer, stem);
    } else if (mtp_names[role] != NULL) {
        snprintf(name.text, sizeof name.text, "%s", mtp_names[role]);
    } else {
        snprintf(name.text, sizeof name.text, "mtp.layers.0.%s", stem);
    }
    return name;
}

qm_checkpoint_names qm_find_checkpoint_names(const qm_checkpoint *checkpoint,
                                             const qm_imported_config *imported) {
    qm_checkpoint_names names;
    for (size_t i = QM_COUNT(layouts); i-- > 0;) {
        names = layouts[i];
        names.imported = imported;
        const qm_tensor_name norm = qm_checkpoint_name(&names, QM_TENSOR_OUTPUT_NORM, 0);
        if (qm_checkpoint_find(checkpoint, norm.text) != NULL) {
            break;
        }
    }
    return names;
}
