/* The DSP's server, over a port whose queue is the input: requests, one after another. A request to
 * map is followed by a 32-bit count, and that many bytes with which the buffer begins. */
#include "backend/hexagon/dsp/elf.h"
#include "backend/hexagon/dsp/port.h"
#include "dsp_kernels.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A small DSP, which no valid program keeps busy for long. */
enum { MOST_BUFFER_BYTES = 24 << 10, MOST_OWN_BYTES = 1 << 20, MOST_REQUESTS = 24 };
enum { VECTOR_BYTES = 128 };

typedef struct span {
    const uint8_t *data;
    size_t bytes;
} span;

static span queue;
static span contents; /* of the buffer that is being mapped */
static size_t requests;
static uint8_t *vtcm;

static span take(size_t bytes) {
    const span taken = {queue.data, qm_min(bytes, queue.bytes)};
    queue = (span){queue.data + taken.bytes, queue.bytes - taken.bytes};
    return taken;
}

static bool take_whole(void *to, size_t bytes) {
    const span taken = take(bytes);
    memcpy(to, taken.data, taken.bytes);
    return taken.bytes == bytes;
}

bool qm_port_receive(qm_dsp_request *request) {
    if (requests++ == MOST_REQUESTS || !take_whole(request, sizeof *request)) {
        return false;
    }
    uint32_t bytes = 0;
    contents = take(request->kind == QM_DSP_MAP && take_whole(&bytes, sizeof bytes) ? bytes : 0);
    return true;
}

/* With QMILL_PRINT_REPLIES set, the tests can see what became of each request. */
void qm_port_send(const qm_dsp_reply *reply) {
    const bool explained = memchr(reply->error, '\0', sizeof reply->error) != NULL &&
                           (reply->error[0] != '\0') == (reply->status != QM_OK);
    if (reply->status < QM_OK || reply->status > QM_ERR_DEVICE || !explained) {
        abort();
    }
    if (getenv("QMILL_PRINT_REPLIES") != NULL) {
        puts(reply->status == QM_OK ? "ok" : reply->error);
    }
}

qm_status qm_port_start(qm_dsp_team *whole) {
    *whole = (qm_dsp_team){2, MOST_OWN_BYTES};
    return QM_OK;
}

/* Of just that size, so that the sanitizer sees a step past its end. */
void *qm_port_allocate(size_t bytes) {
    void *memory = NULL;
    if (bytes > MOST_OWN_BYTES || posix_memalign(&memory, VECTOR_BYTES, bytes) != 0) {
        return NULL;
    }
    return memset(memory, 0, bytes);
}

void qm_port_free(void *memory) {
    free(memory);
}

uint8_t *qm_port_map(int descriptor, size_t bytes) {
    uint8_t *buffer =
        descriptor >= 0 && bytes <= MOST_BUFFER_BYTES ? qm_port_allocate(bytes) : NULL;
    return buffer ? memcpy(buffer, contents.data, qm_min(bytes, contents.bytes)) : NULL;
}

void qm_port_unmap(uint8_t *address, size_t bytes) {
    (void)bytes;
    free(address);
}

qm_status qm_port_start_hmx(void) {
    return qm_fail(QM_ERR_DEVICE, "there is no HMX");
}

uint8_t *qm_port_hold_vtcm(size_t bytes, bool with_hmx) {
    (void)with_hmx;
    vtcm = vtcm ? vtcm : qm_port_allocate(bytes);
    return vtcm;
}

void qm_port_clean_cache(void) {
}

void qm_port_finish_copies(uint32_t worker) {
    (void)worker;
}

static uint32_t import(const char *name) {
    return strncmp(name, "qm_", strlen("qm_")) == 0;
}

/* Takes the steps of the skel and of the firmware's loader. */
static qm_status link_module(qm_elf *elf, const char *entry) {
    size_t offset = 0;
    QM_TRY(qm_elf_measure(elf));
    QM_TRY(qm_elf_find(elf, entry, &offset));
    if (offset >= elf->image_bytes) {
        abort();
    }
    QM_TRY(qm_elf_weaken_imports(elf));
    elf->image = qm_port_allocate(elf->image_bytes);
    QM_TRY(elf->image ? qm_elf_link(elf) : qm_out_of_memory());
    return qm_elf_bind_imports(elf);
}

/* The object is linked, but not run. */
qm_status qm_port_load(const uint8_t *object, size_t bytes, const char *entry, qm_task_fn *task) {
    qm_elf elf = {qm_port_allocate(bytes), bytes, import};
    QM_TRY(elf.file ? QM_OK : qm_out_of_memory());
    memcpy(elf.file, object, bytes);
    const qm_status status = link_module(&elf, entry);
    free(elf.file);
    free(elf.image);
    *task = stand_in_task;
    return status;
}

uint64_t qm_port_packets(void) {
    return 0;
}

void qm_port_count(uint64_t counters[QM_DSP_COUNTERS]) {
    counters[QM_DSP_DMA_BYTES] = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    queue = (span){data, size};
    requests = 0;
    stand_in_reset();
    qm_dsp_serve();
    free(vtcm);
    vtcm = NULL;
    return 0;
}
