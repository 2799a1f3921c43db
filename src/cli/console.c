#include "cli/console.h"

#include "base/clock.h"
#include "base/common.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum { ERROR_BYTES = 1024 };

static bool progress_shown;
static int muted_stderr = -1;
static char muted_error[ERROR_BYTES];

void cli_print_escaped(FILE *file, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        const size_t bytes = qm_utf8_decode(text + at, length - at, &code);
        if (bytes > 0 && !qm_is_control(code)) {
            fwrite(text + at, 1, bytes, file);
            at += bytes;
        } else if (text[at] == '\n') {
            fputs("\\n", file);
            at++;
        } else {
            fprintf(file, "\\x%02x", (unsigned char)text[at++]);
        }
    }
}

void cli_error(const char *format, ...) {
    char text[ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (muted_stderr >= 0) {
        snprintf(muted_error, sizeof muted_error, "%s", text);
        return;
    }
    cli_progress_clear();
    fputs("qmill: ", stderr);
    cli_print_escaped(stderr, text, strlen(text));
    fputc('\n', stderr);
}

qm_status cli_mute_stderr(void) {
    const int original = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    const int nowhere = original >= 0 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    if (nowhere < 0 || dup2(nowhere, STDERR_FILENO) < 0) {
        return QM_FAIL(QM_ERR_IO, "cannot keep messages out of the output: %s", strerror(errno));
    }
    close(nowhere);
    muted_stderr = original;
    return QM_OK;
}

void cli_show_muted_error(void) {
    if (muted_error[0] != '\0' && dup2(muted_stderr, STDERR_FILENO) >= 0) {
        muted_stderr = -1;
        cli_error("%s", muted_error);
    }
}

qm_status cli_flush_results(void) {
    if (fflush(stdout) == 0 && !ferror(stdout)) {
        return QM_OK;
    }
    const qm_status status = errno == EINTR ? QM_ERR_CANCELLED : QM_ERR_IO;
    return QM_FAIL(status, "cannot write to standard output: %s", strerror(errno));
}

int cli_exit_code(qm_status status) {
    if (status == QM_OK) {
        return 0;
    }
    cli_error("%s", qm_last_error());
    return status == QM_ERR_CANCELLED ? CLI_EXIT_INTERRUPTED : CLI_EXIT_FAILURE;
}

void cli_progress(const char *label, double fraction) {
    static const char bar[] = "##############################";
    const int width = (int)sizeof bar - 1;
    if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r[%-*.*s] %3.0f%% ", width, (int)(fraction * width), bar, fraction * 100);
        cli_print_escaped(stderr, label, strnlen(label, 40));
        fputs("\033[K", stderr);
        fflush(stderr);
        progress_shown = true;
    }
}

void cli_progress_timed(const char *label, double fraction, double start) {
    enum { SETTLING_SECONDS = 5 };
    const double spent = qm_seconds_now() - start;
    if (spent < SETTLING_SECONDS || fraction < 0.01) {
        cli_progress(label, fraction);
        return;
    }
    const long left = (long)(spent / fraction - spent);
    char timed[64];
    snprintf(timed, sizeof timed, "%ld:%02ld left, %s", left / 60, left % 60, label);
    cli_progress(timed, fraction);
}

void cli_progress_clear(void) {
    if (progress_shown) {
        fputs("\r\033[K", stderr);
        fflush(stderr);
        progress_shown = false;
    }
}

void cli_warn(const char *message, void *user) {
    (void)user;
    cli_error("warning: %s", message);
}
