#include "backend/hexagon/host/link.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { POLL_MILLISECONDS = 20 };

/* A process has one session from the start, and may reserve a few more. */
static qm_status take_session(qm_link *link, uint32_t *session) {
    qm_rpc_new_session fresh = {"cdsp", strlen("cdsp"), "qmill", sizeof "qmill", QM_RPC_CDSP};
    if (atomic_flag_test_and_set(link->driver.first_session_is_taken) &&
        link->driver.session_control(QM_RPC_NEW_SESSION, &fresh, sizeof fresh) != 0) {
        return QM_FAIL(QM_ERR_LIMIT, "FastRPC gives this process no further session on the DSP: "
                                     "close another Hexagon device");
    }
    link->domain = (int)fresh.domain;
    link->has_domain = true;
    *session = fresh.session;
    return QM_OK;
}

/* A newer DSP runs the code of an older one. */
static qm_status choose_skel(qm_link *link, char *file, size_t room) {
    static const unsigned built[] = {0x79, 0x75, 0x73};
    qm_rpc_capability asked = {(uint32_t)link->domain, QM_RPC_ARCHITECTURE};
    const int error = link->driver.control(QM_RPC_CAPABILITY, &asked, sizeof asked);
    if (error != 0) {
        return QM_FAIL(
            QM_ERR_DEVICE,
            "FastRPC cannot ask what the DSP is (error 0x%x): this user needs to read and write "
            "/dev/fastrpc-cdsp, or on Android /dev/adsprpc-smd",
            error);
    }
    link->architecture = asked.value & 0xFF;
    for (size_t i = 0; i < QM_COUNT(built); i++) {
        if (built[i] <= link->architecture) {
            snprintf(file, room, "libqmill_v%x_skel.so", built[i]);
            return link->driver.offer_skel(file);
        }
    }
    return QM_FAIL(QM_ERR_DEVICE, "the DSP is Hexagon v%x, and qmill needs v73 or later",
                   link->architecture);
}

static const char *explanation(const qm_link *link) {
    return link->driver.explain ? link->driver.explain(link->domain) : "";
}

static qm_status open_skel(qm_link *link, const char *file, uint32_t session) {
    qm_rpc_unsigned mode = {link->domain, true};
    int error = link->driver.session_control(QM_RPC_UNSIGNED, &mode, sizeof mode);
    if (error != 0) {
        return QM_FAIL(QM_ERR_DEVICE,
                       "the DSP allows no unsigned process (error 0x%x), and qmill is not signed",
                       error);
    }
    char uri[128];
    const int length = snprintf(uri, sizeof uri,
                                "file:///%s?qmill_skel_handle_invoke&_modver=1.0&_dom=cdsp", file);
    if (session != 0) {
        snprintf(uri + length, sizeof uri - (size_t)length, "&_session=%u", session);
    }
    error = link->driver.open(uri, &link->handle);
    link->handle = error == 0 ? link->handle : 0;
    if (error == QM_RPC_FROM_DSP + QM_RPC_CANNOT_LOAD) {
        const char *reason = explanation(link);
        return QM_FAIL(QM_ERR_DEVICE, "the DSP cannot load %s: %s", file,
                       *reason ? reason : "FastRPC's log, in logcat or the journal, says why");
    }
    if (error != 0 && *explanation(link) != '\0') {
        return QM_FAIL(QM_ERR_DEVICE, "%s", explanation(link));
    }
    if (error != 0) {
        return QM_FAIL(QM_ERR_DEVICE,
                       "FastRPC cannot start a process on the DSP (error 0x%x): its log says why. "
                       "fastrpc_shell_unsigned_3 must be installed, and match the firmware",
                       error);
    }
    return QM_OK;
}

static int invoke(const qm_link *link, uint32_t method, void *in, size_t in_bytes, void *out,
                  size_t out_bytes) {
    qm_rpc_argument arguments[] = {{{in, in_bytes}}, {{out, out_bytes}}};
    return link->driver.invoke(link->handle, qm_rpc_scalars(method, 1, 1), arguments);
}

static void sleep_until_next_poll(qm_link *link) {
    enum { BILLION = 1000000000 };
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += POLL_MILLISECONDS * (BILLION / 1000L);
    end.tv_sec += end.tv_nsec / BILLION;
    end.tv_nsec %= BILLION;
    pthread_cond_timedwait(&link->changed, &link->lock, &end);
}

/* It holds the lock while it polls, so that a cancellation cannot reach the next call. Time is
 * counted in polls, so that a host which was suspended does not blame the DSP. */
static void watch_call(qm_link *link) {
    const uint64_t call = link->calls;
    uint32_t before = 0;
    uint64_t silence = 0;
    sleep_until_next_poll(link);
    while (link->calls == call && !link->has_hung) {
        uint32_t cancels = link->stop != NULL && atomic_load(link->stop) != 0;
        uint32_t progress = before;
        invoke(link, QM_DSP_POLL, &cancels, sizeof cancels, &progress, sizeof progress);
        silence = progress == before ? silence + POLL_MILLISECONDS : 0;
        before = progress;
        if (silence >= link->timeout_seconds * UINT64_C(1000)) {
            link->has_hung = true;
            link->driver.session_control(QM_RPC_KILL, &link->domain, sizeof link->domain);
        }
        sleep_until_next_poll(link);
    }
}

static void watch(void *argument) {
    qm_link *link = argument;
    pthread_mutex_lock(&link->lock);
    while (!link->is_closing) {
        link->is_idle = link->calls % 2 == 0 || link->has_hung;
        if (link->is_idle) {
            pthread_cond_wait(&link->changed, &link->lock);
        } else {
            watch_call(link);
        }
    }
    pthread_mutex_unlock(&link->lock);
}

qm_status qm_link_open(qm_link *link, const char *arch, size_t vtcm_bytes) {
    pthread_mutex_init(&link->lock, NULL);
    pthread_cond_init(&link->changed, NULL);
    uint32_t session = 0;
    char file[32];
    QM_TRY(take_session(link, &session));
    QM_TRY(link->driver.configure ? link->driver.configure(link->domain, arch, vtcm_bytes) : QM_OK);
    QM_TRY(choose_skel(link, file, sizeof file));
    QM_TRY(open_skel(link, file, session));
    return qm_platform_spawn(watch, link, &link->watcher);
}

void qm_link_close(qm_link *link) {
    if (link->watcher != NULL) {
        pthread_mutex_lock(&link->lock);
        link->is_closing = true;
        pthread_cond_signal(&link->changed);
        pthread_mutex_unlock(&link->lock);
        qm_platform_join(link->watcher);
    }
    if (link->handle != 0) {
        link->driver.close(link->handle);
    }
    if (link->has_domain) {
        link->driver.session_control(QM_RPC_END_SESSION, &link->domain, sizeof link->domain);
    }
    if (link->has_domain && link->domain == QM_RPC_CDSP) {
        atomic_flag_clear(link->driver.first_session_is_taken);
    }
    pthread_cond_destroy(&link->changed);
    pthread_mutex_destroy(&link->lock);
}

qm_status qm_link_check(const qm_link *link) {
    const int error = atomic_load(&link->death);
    if (error == 0) {
        return QM_OK;
    }
    const char *reason = explanation(link);
    return QM_FAIL(QM_ERR_DEVICE,
                   "the DSP has died (error 0x%x%s%s): close the device and open it again", error,
                   *reason ? ", " : "", reason);
}

qm_status qm_link_share(qm_link *link, size_t bytes, uint8_t **memory, int *descriptor) {
    *memory = link->driver.allocate(QM_RPC_SYSTEM_HEAP, QM_RPC_CACHED, bytes);
    if (*memory == NULL) {
        return QM_FAIL(QM_ERR_MEMORY,
                       "cannot get %zu MiB to share with the DSP: free some memory, and see that "
                       "this user may read /dev/dma_heap/system",
                       bytes >> 20);
    }
    *descriptor = link->driver.descriptor_of(*memory);
    const int error =
        link->driver.map(link->domain, *descriptor, *memory, 0, bytes, QM_RPC_MAP_DELAYED);
    if (error != 0) {
        link->driver.free(*memory);
        *memory = NULL;
        return QM_FAIL(QM_ERR_MEMORY, "FastRPC cannot map %zu MiB more (error 0x%x)", bytes >> 20,
                       error);
    }
    return QM_OK;
}

void qm_link_unshare(qm_link *link, uint8_t *memory, size_t bytes, int descriptor) {
    link->driver.unmap(link->domain, descriptor, memory, bytes);
    link->driver.free(memory);
}

/* Begins or ends a call, and returns whether the DSP has hung. */
static bool tell_watcher(qm_link *link, const atomic_int *stop) {
    pthread_mutex_lock(&link->lock);
    link->calls++;
    link->stop = stop;
    if (link->is_idle) {
        pthread_cond_signal(&link->changed);
    }
    const bool has_hung = link->has_hung;
    pthread_mutex_unlock(&link->lock);
    return has_hung;
}

qm_status qm_link_call(qm_link *link, qm_dsp_request request, const atomic_int *stop,
                       qm_dsp_reply *reply) {
    QM_TRY(qm_link_check(link));
    tell_watcher(link, stop);
    atomic_store(&link->death,
                 invoke(link, QM_DSP_CALL, &request, sizeof request, reply, sizeof *reply));
    if (tell_watcher(link, NULL)) {
        return QM_FAIL(QM_ERR_DEVICE, "the DSP hung: it made no progress for %u s, and was stopped",
                       link->timeout_seconds);
    }
    return qm_link_check(link);
}
