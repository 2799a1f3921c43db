/* The host's platform over QEMU. The DSP is a child process, the queue is a socket, and a buffer is
 * a file in memory whose descriptor goes over that socket. */
#include "backend/hexagon/host/link.h"

#include "backend/hexagon/sim.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

extern const unsigned char qm_dsp_image[];
extern const size_t qm_dsp_image_bytes;
extern char **environ; /* NOLINT(readability-redundant-declaration): only some headers have it */

enum { IMAGE_DESCRIPTOR = QM_SIM_SOCKET + 1, FIRST_FREE_DESCRIPTOR };

struct qm_link {
    int socket;
    atomic_int process; /* 0 once it has been ended */
};

static qm_status system_failure(qm_status status, const char *what) {
    return QM_FAIL(status, "cannot %s: %s", what, strerror(errno));
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0) {
        close(descriptor);
    }
}

/* Moves a descriptor clear of those that the child's are given. */
static int move_up(int descriptor) {
    const int moved =
        descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_FREE_DESCRIPTOR);
    close_if_open(descriptor);
    return moved;
}

/* The child gets a process group of its own, out of reach of the terminal's Ctrl-C. It leaves when
 * the socket closes, so it never outlives the host. */
static qm_status spawn(qm_link *link, int socket, int image) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, QM_SIM_SOCKET);
    posix_spawn_file_actions_adddup2(&files, image, IMAGE_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *const command[] = {"qemu-hexagon", "-cpu", "v67", "/dev/fd/4", NULL};
    _Static_assert(IMAGE_DESCRIPTOR == 4, "the command names it");
    pid_t process = 0;
    errno = posix_spawnp(&process, command[0], &files, &attributes, command, environ);
    qm_status status = QM_OK;
    if (errno == ENOENT) {
        status = QM_FAIL(QM_ERR_DEVICE, "qemu-hexagon is not on the PATH: install qemu-user");
    } else if (errno != 0) {
        status = system_failure(QM_ERR_DEVICE, "start qemu-hexagon");
    }
    link->process = status == QM_OK ? process : 0;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return status;
}

static qm_status start(qm_link *link, uint32_t timeout_seconds) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
        return system_failure(QM_ERR_DEVICE, "make the DSP's queue");
    }
    link->socket = sockets[0];
    const struct timeval timeout = {.tv_sec = timeout_seconds};
    setsockopt(link->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    const int socket = move_up(sockets[1]);
    const int image = move_up(qm_system_memory_file());
    const bool written =
        socket >= 0 && image >= 0 &&
        write(image, qm_dsp_image, qm_dsp_image_bytes) == (ssize_t)qm_dsp_image_bytes;
    const qm_status status = written ? spawn(link, socket, image)
                                     : system_failure(QM_ERR_DEVICE, "hand over the DSP's image");
    close_if_open(socket);
    close_if_open(image);
    return status;
}

qm_status qm_link_open(uint32_t timeout_seconds, qm_link **link) {
    if (qm_dsp_image_bytes == 0) {
        return QM_FAIL(QM_ERR_DEVICE, "this build has no DSP image, which needs clang and lld 19 "
                                      "or later: 'make hexagon' installs them and builds it");
    }
    *link = malloc(sizeof **link);
    if (*link == NULL) {
        return qm_out_of_memory();
    }
    **link = (qm_link){.socket = -1};
    return start(*link, timeout_seconds);
}

/* A host that reaps its children itself may have reaped ours, whose number is then not ours. */
void qm_link_abort(qm_link *link) {
    const pid_t process = atomic_exchange(&link->process, 0);
    if (process != 0 && waitpid(process, NULL, WNOHANG) == 0) {
        kill(process, SIGKILL);
        while (waitpid(process, NULL, 0) < 0 && errno == EINTR) {
        }
    }
}

void qm_link_close(qm_link *link) {
    if (link == NULL) {
        return;
    }
    qm_link_abort(link);
    close_if_open(link->socket);
    free(link);
}

static qm_status report_death(qm_link *link) {
    qm_link_abort(link);
    return QM_FAIL(QM_ERR_DEVICE, "the DSP has died: close the device and open it again");
}

static qm_status send_message(qm_link *link, const qm_dsp_request *request, int file) {
    struct iovec part = {(void *)request, sizeof *request};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    _Alignas(struct cmsghdr) char attachment[CMSG_SPACE(sizeof file)] = {0};
    if (file >= 0) {
        message.msg_control = attachment;
        message.msg_controllen = sizeof attachment;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof file);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &file, sizeof file);
    }
    while (sendmsg(link->socket, &message, MSG_NOSIGNAL) < 0) {
        if (errno == EPIPE || errno == ECONNRESET) {
            return report_death(link);
        }
        if (errno != EINTR) {
            return system_failure(QM_ERR_DEVICE, "send to the DSP, which takes no messages");
        }
    }
    return QM_OK;
}

qm_status qm_link_send(qm_link *link, const qm_dsp_request *request) {
    return send_message(link, request, -1);
}

qm_status qm_link_receive(qm_link *link, int milliseconds, qm_dsp_reply *reply) {
    if (poll(&(struct pollfd){.fd = link->socket, .events = POLLIN}, 1, milliseconds) <= 0) {
        return QM_ERR_LIMIT;
    }
    return recv(link->socket, reply, sizeof *reply, 0) == sizeof *reply ? QM_OK
                                                                        : report_death(link);
}

size_t qm_link_footprint(size_t bytes) {
    return qm_sim_file_bytes(bytes) + QM_SIM_PAGE;
}

qm_status qm_link_share(qm_link *link, const qm_dsp_request *request, uint8_t **memory) {
    const size_t bytes = qm_sim_file_bytes(request->bytes);
    const int file = qm_system_memory_file();
    uint8_t *pages = MAP_FAILED;
    if (file >= 0 && ftruncate(file, (off_t)bytes) == 0) {
        pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    qm_status status = QM_OK;
    if (pages == MAP_FAILED) {
        status = system_failure(QM_ERR_MEMORY, "get memory to share with the DSP");
    } else if ((status = send_message(link, request, file)) != QM_OK) {
        munmap(pages, bytes);
    } else {
        *memory = pages + qm_sim_buffer_at(request->bytes);
    }
    close_if_open(file);
    return status;
}

void qm_link_unshare(uint8_t *memory, size_t bytes) {
    munmap(memory - qm_sim_buffer_at(bytes), qm_sim_file_bytes(bytes));
}

/* Two processes share one coherent memory, and a message orders what was written before it. */
void qm_link_flush(const void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
}

void qm_link_invalidate(const void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
}
