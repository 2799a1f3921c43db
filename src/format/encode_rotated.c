/* The encoder of the rotated formats. The rotation keeps lengths, so the best fit to the rotated
 * values is the best fit to the weights. */
#include "base/common.h"
#include "format/encode.h"
#include "format/rotation.h"

#include <string.h>

static void write_block(const qm_format *format, const qm_fit *fit, size_t first_lane,
                        const int8_t *codes, uint8_t *block) {
    for (size_t group = 0; group < format->groups; group++) {
        qm_store_u16(block + format->scale_at + 2 * group,
                     qm_float_to_half(fit->scale[first_lane + group]));
    }
    qm_field_write(&format->codes, codes, format->block_size, block);
}

bool qm_encode_rotated(const qm_format *format, const qm_effort *effort, qm_values values,
                       uint8_t *row) {
    const size_t count = values.count;
    const size_t group_size = qm_format_group_size(format);
    qm_search search = {.effort = *effort, .halves = true};
    qm_grid_of_format(&search.grid, format);
    const float reach = QM_HALF_MAX * search.grid.most;

    memset(row, 0, count / QM_ROTATION_SIZE * format->block_bytes);
    for (size_t done = 0; done < count; done += QM_LANES * group_size) {
        const size_t size = qm_min(QM_LANES * group_size, count - done);
        float rotated[QM_LANES * QM_MAX_GROUP_SIZE];
        memcpy(rotated, values.at + done, size * sizeof *rotated);
        for (size_t first = 0; first < size; first += QM_ROTATION_SIZE) {
            qm_rotate(rotated + first);
        }
        qm_groups groups;
        const qm_values batch = {rotated, qm_values_from(values, done).importance, size};
        if (!qm_groups_load(&groups, batch, group_size, reach)) {
            return false;
        }
        const qm_fit fit = qm_search_fit(&search, &groups);
        int8_t codes[QM_LANES * QM_MAX_GROUP_SIZE];
        qm_search_codes(&search, &groups, fit, codes);
        for (size_t i = 0; i < size / QM_ROTATION_SIZE; i++, row += format->block_bytes) {
            write_block(format, &fit, i * format->groups, codes + i * QM_ROTATION_SIZE, row);
        }
    }
    return true;
}
