#include "base/subprocess.h"

#include "base/common.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */

static void read_back(FILE *file, char text[QM_KEPT_OUTPUT]) {
    if (fseek(file, 1 - QM_KEPT_OUTPUT, SEEK_END) != 0) {
        rewind(file);
    }
    text[fread(text, 1, QM_KEPT_OUTPUT - 1, file)] = '\0';
}

static qm_status spawn_and_wait(const char *const *words, FILE *output, FILE *complaints,
                                qm_subprocess *result) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(complaints), STDERR_FILENO);
    pid_t child = 0;
    const int error = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        return QM_FAIL(QM_ERR_IO, "cannot run '%s': %s", words[0], strerror(error));
    }
    /* If the process ignores SIGCHLD, waitpid() still waits, but the status is lost and stays 0. */
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR) {
    }
    result->succeeded = ending == 0;
    read_back(output, result->output);
    read_back(complaints, result->complaints);
    return QM_OK;
}

qm_status qm_subprocess_run(const char *const *words, qm_subprocess *result) {
    FILE *output = tmpfile();
    FILE *complaints = output ? tmpfile() : NULL;
    const qm_status status =
        complaints ? spawn_and_wait(words, output, complaints, result)
                   : QM_FAIL(QM_ERR_IO, "cannot make a temporary file: %s", strerror(errno));
    if (output != NULL) {
        fclose(output);
    }
    if (complaints != NULL) {
        fclose(complaints);
    }
    return status;
}
