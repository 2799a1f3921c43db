#include "compiler/toolchain.h"

#include "base/common.h"
#include "base/environment.h"
#include "base/output_file.h"
#include "base/subprocess.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WORDS = 64 };

typedef const char *const word_list[];

/* The C compiler must neither vectorize, which the passes do, nor change how floats round. */
static word_list common_flags = {
    "-std=gnu11",
    "-O2",
    "-w",
    "-Wno-psabi",
    "-Wfatal-errors",
    "-fPIC",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-tree-vectorize",
    "-fno-tree-slp-vectorize",
    "-fno-stack-protector",
    NULL,
};

/* lld 19 corrupts some relocations within duplex instructions, hence -mno-pairing. When clang
 * unrolls a loop that fills the lanes of a narrow vector, it can put the store of the vector and
 * the later one of a lane in one packet, where the vector's wins. */
static word_list dsp_flags = {
    "--target=hexagon-unknown-linux-musl",
    "-G0",
    "-ffreestanding",
    "-nostdlibinc",
    "-fno-short-enums",
    "-fno-unroll-loops",
    "-mhvx-length=128b",
    "-mllvm",
    "-mno-pairing",
    NULL,
};

/* A device's loader takes two segments, each on pages of its own. */
static word_list device_layout = {
    "-Wl,-Bsymbolic,--hash-style=sysv,--no-rosegment",
    "-Wl,-z,max-page-size=4096,-z,norelro,-z,separate-loadable-segments",
    NULL,
};

static word_list cpu_compilers = {"cc", "gcc", "clang", NULL};
static word_list dsp_compilers = {"clang-22", "clang-21", "clang-20", "clang-19", "clang", NULL};
static word_list dsp_linkers = {"ld.lld-22", "ld.lld-21", "ld.lld-20", "ld.lld-19", "ld.lld", NULL};

typedef struct command {
    const char *words[MOST_WORDS];
    size_t count;
    char linker[QM_CACHE_PATH_BYTES];
    qm_cache_entry source;
    qm_cache_entry output;
    qm_subprocess run;
} command;

static void add(command *c, const char *const *words) {
    for (; *words != NULL; words++) {
        c->words[c->count++] = *words;
    }
}

static bool is_on_path(const char *program) {
    for (const char *folders = qm_variable_or("PATH", ""); *folders != '\0';) {
        const size_t length = strcspn(folders, ":");
        char path[QM_CACHE_PATH_BYTES];
        snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, program);
        if (access(path, X_OK) == 0) {
            return true;
        }
        folders += length + (folders[length] == ':');
    }
    return false;
}

/* The program that the environment variable names, or else the first candidate that is installed,
 * or else the first candidate. */
static const char *choose(const char *variable, const char *const *candidates) {
    const char *named = qm_variable_or(variable, NULL);
    if (named != NULL) {
        return named;
    }
    for (const char *const *candidate = candidates; *candidate != NULL; candidate++) {
        if (is_on_path(*candidate)) {
            return *candidate;
        }
    }
    return candidates[0];
}

static const char *compiler_variable(const ir_target *target) {
    return target->dsp ? "QMILL_HEXAGON_CC" : "QMILL_CC";
}

/* All of the command that does not name files. */
static void compose(command *c, const ir_target *target, ir_artefact artefact) {
    const char *const *compilers = target->dsp ? dsp_compilers : cpu_compilers;
    add(c, (word_list){choose(compiler_variable(target), compilers), NULL});
    add(c, common_flags);
    add(c, target->dsp ? dsp_flags : (word_list){NULL});
    add(c, target->flags);
    add(c, (word_list){artefact == IR_ASSEMBLY ? "-S" : "-shared", NULL});
    if (target->dsp && artefact == IR_SHARED_OBJECT) {
        snprintf(c->linker, sizeof c->linker, "--ld-path=%s",
                 choose("QMILL_HEXAGON_LD", dsp_linkers));
        add(c, (word_list){"-nostdlib", "-fuse-ld=lld", c->linker, NULL});
        add(c, device_layout);
    }
}

/* The first report of an error, or else the first line. A crash's dump quotes -Wfatal-errors. */
static const char *telling_line(char *complaints) {
    char *line = strstr(complaints, "error:");
    line = line ? line : complaints;
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static qm_status run(command *c, const char *source, const ir_target *target) {
    QM_TRY(qm_output_file_save(c->source.path, source, strlen(source)));
    add(c, (word_list){"-x", "c", c->source.path, "-o", c->output.path, target->dsp ? NULL : "-lm",
                       NULL});
    if (qm_subprocess_run(c->words, &c->run) != QM_OK) {
        return QM_FAIL(QM_ERR_IO, "a kernel for %s needs a C compiler: %s; install %s, or set %s",
                       target->name, qm_last_error(),
                       target->dsp ? "clang and lld 19 or later" : "gcc or clang",
                       compiler_variable(target));
    }
    if (!c->run.succeeded) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s could not compile the kernel for %s: %s",
                       c->words[0], target->name, telling_line(c->run.complaints));
    }
    return QM_OK;
}

static qm_status compile(command *c, const char *source, const ir_target *target,
                         qm_cache_entry *built) {
    QM_TRY(qm_cache_draft(built, &c->source));
    qm_status status = qm_cache_draft(built, &c->output);
    if (status == QM_OK) {
        status = run(c, source, target);
        if (status == QM_OK) {
            status = qm_cache_commit(&c->output, built);
        } else {
            unlink(c->output.path);
        }
    }
    unlink(c->source.path);
    return status;
}

qm_status ir_build(const char *source, const ir_target *target, ir_artefact artefact, bool afresh,
                   qm_cache_entry *built) {
    command *c = calloc(1, sizeof *c);
    if (c == NULL) {
        return qm_out_of_memory();
    }
    compose(c, target, artefact);
    qm_cache_key key = {0};
    for (size_t i = 0; i < c->count; i++) {
        qm_cache_key_add_text(&key, c->words[i]);
    }
    qm_cache_key_add_text(&key, source);
    qm_status status = qm_cache_find(key, artefact == IR_ASSEMBLY ? ".s" : ".so", built);
    if (status == QM_OK && (afresh || !built->present)) {
        status = compile(c, source, target, built);
    }
    free(c);
    return status;
}
