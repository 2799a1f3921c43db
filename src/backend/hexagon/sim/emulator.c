/* The emulated DSP is a child process, with a socket for each of its FastRPC threads and one on
 * which it asks its driver for things. */
#include "backend/hexagon/sim/sim.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern const unsigned char qm_dsp_shell[];
extern const size_t qm_dsp_shell_bytes;
extern char **environ; /* NOLINT(readability-redundant-declaration): only some headers have it */

/* The child's descriptors are the sockets, and then its own program. */
enum { INHERITED = QM_SIM_SOCKETS + 1, FIRST_FREE_DESCRIPTOR = QM_SIM_FIRST_SOCKET + INHERITED };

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

int qm_sim_memory_file(const void *contents, size_t bytes) {
    const int file = qm_system_memory_file();
    if (file >= 0 && write(file, contents, bytes) != (ssize_t)bytes) {
        close(file);
        return -1;
    }
    return file;
}

/* The child gets a process group of its own, out of reach of the terminal's Ctrl-C. It leaves when
 * a socket closes, so it never outlives the host. Returns an error number. */
static int spawn(qm_sim_session *session, const int inherited[INHERITED]) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    for (int i = 0; i < INHERITED; i++) {
        posix_spawn_file_actions_adddup2(&files, inherited[i], QM_SIM_FIRST_SOCKET + i);
    }
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *const command[] = {"qemu-hexagon", "-cpu", "v67", "/dev/fd/6", NULL};
    _Static_assert(FIRST_FREE_DESCRIPTOR == 7, "the child's program is descriptor 6");
    pid_t process = 0;
    const int error = posix_spawnp(&process, command[0], &files, &attributes, command, environ);
    session->process = error == 0 ? process : 0;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

bool qm_sim_start(qm_sim_session *session) {
    int inherited[INHERITED];
    int error = 0;
    for (int i = 0; i < INHERITED; i++) {
        int pair[2] = {-1, -1};
        if (i == QM_SIM_SOCKETS) {
            pair[1] = qm_sim_memory_file(qm_dsp_shell, qm_dsp_shell_bytes);
        } else if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0) {
            session->sockets[i] = pair[0];
        }
        inherited[i] = move_up(pair[1]);
        error = inherited[i] < 0 && error == 0 ? errno : error;
    }
    error = error == 0 ? spawn(session, inherited) : error;
    for (int i = 0; i < INHERITED; i++) {
        close_if_open(inherited[i]);
    }
    if (error == ENOENT) {
        strcpy(session->fault, "qemu-hexagon is not on the PATH: install qemu-user");
    } else if (error != 0) {
        snprintf(session->fault, sizeof session->fault, "cannot start qemu-hexagon: %s",
                 strerror(error));
    }
    return error == 0;
}

/* A host that reaps its children itself may have reaped ours, whose number is then not ours. */
void qm_sim_kill(qm_sim_session *session) {
    const pid_t process = atomic_exchange(&session->process, 0);
    if (process != 0 && waitpid(process, NULL, WNOHANG) == 0) {
        kill(process, SIGKILL);
        while (waitpid(process, NULL, 0) < 0 && errno == EINTR) {
        }
    }
}

void qm_sim_stop(qm_sim_session *session) {
    qm_sim_kill(session);
    for (int i = 0; i < QM_SIM_SOCKETS; i++) {
        close_if_open(session->sockets[i]);
    }
    close_if_open(session->skel);
}

static bool send_message(int socket, const void *data, size_t bytes, int file) {
    struct iovec part = {(void *)data, bytes};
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
    while (sendmsg(socket, &message, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static void answer_question(qm_sim_session *session) {
    const int socket = session->sockets[QM_SIM_DRIVER_SOCKET];
    qm_sim_question asked;
    if (recv(socket, &asked, sizeof asked, MSG_DONTWAIT) != sizeof asked) {
        return;
    }
    int file = -1;
    if (asked.kind == QM_SIM_ASK_FOR_SKEL) {
        file = session->skel;
    } else if (asked.kind == QM_SIM_ASK_FOR_MEMORY) {
        file = qm_sim_dsp_view(session->domain, asked.descriptor, asked.bytes);
    } else if (asked.kind == QM_SIM_CLEAN_CACHE) {
        qm_sim_clean_dsp_cache(session->domain);
    } else {
        snprintf(session->fault, sizeof session->fault, "%.*s", (int)sizeof asked.text - 1,
                 asked.text);
    }
    send_message(socket, &session->machine, sizeof session->machine, file);
}

static bool exchange(qm_sim_session *session, int socket, qm_sim_call *call) {
    if (!send_message(socket, call, sizeof *call, -1)) {
        return false;
    }
    struct pollfd watched[] = {{socket, POLLIN}, {session->sockets[QM_SIM_DRIVER_SOCKET], POLLIN}};
    while (watched[0].revents == 0) {
        if (poll(watched, QM_COUNT(watched), -1) > 0 && watched[1].revents != 0) {
            answer_question(session);
        }
    }
    return recv(socket, call, sizeof *call, 0) == sizeof *call;
}

bool qm_sim_call_dsp(qm_sim_session *session, qm_sim_call *call) {
    const bool takes_first = !atomic_exchange(&session->is_busy, true);
    const bool answered = exchange(session, session->sockets[takes_first ? 0 : 1], call);
    if (takes_first) {
        atomic_store(&session->is_busy, false);
    }
    if (!answered) {
        qm_sim_kill(session);
    }
    return answered;
}
