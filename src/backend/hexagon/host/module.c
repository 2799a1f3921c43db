/* Sending a shared object to the DSP, which loads it. */
#include "runtime/module.h"
#include "backend/hexagon/host/hexagon.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_MODULE_BYTES = 64 << 20 };

static qm_status load_locked(qm_module *module, FILE *file, const char *entry) {
    qm_hexagon *hexagon = module->device->state;
    struct stat about;
    if (fstat(fileno(file), &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size > MOST_MODULE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "it is not a file of at most %d MiB", MOST_MODULE_BYTES >> 20);
    }
    const size_t bytes = (size_t)about.st_size;
    QM_TRY(qm_hexagon_reserve_parcel(hexagon, QM_DSP_ENTRY_BYTES + bytes));
    char *parcel = (char *)hexagon->parcel.memory;
    if (snprintf(parcel, QM_DSP_ENTRY_BYTES, "%s", entry) >= QM_DSP_ENTRY_BYTES) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a name has at most %d bytes", QM_DSP_ENTRY_BYTES - 1);
    }
    if (fread(parcel + QM_DSP_ENTRY_BYTES, 1, bytes, file) != bytes) {
        return QM_FAIL(QM_ERR_IO, "it could not be read to its end");
    }
    hexagon->link.driver.flush(parcel, QM_DSP_ENTRY_BYTES + bytes);
    qm_dsp_request request = {QM_DSP_LOAD, hexagon->parcel.span};
    request.span.bytes = (uint32_t)(QM_DSP_ENTRY_BYTES + bytes);
    qm_dsp_reply reply;
    QM_TRY(qm_hexagon_call(hexagon, request, NULL, &reply));
    module->handle = reply.module;
    return QM_OK;
}

qm_status qm_hexagon_load_module(qm_module *module, const char *path, const char *entry) {
    qm_hexagon *hexagon = module->device->state;
    QM_TRY(qm_check_may_wait());
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    pthread_mutex_lock(&hexagon->call_lock);
    const qm_status status = load_locked(module, file, entry);
    pthread_mutex_unlock(&hexagon->call_lock);
    fclose(file);
    return status;
}
