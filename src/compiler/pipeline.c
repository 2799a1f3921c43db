#include "compiler/pipeline.h"

#include "base/environment.h"
#include "base/output_file.h"
#include "compiler/emit/emit.h"
#include "compiler/parse/parser.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct pass {
    const char *name;
    void (*run)(ir_module *module);
    const char *alias; /* a released name that is accepted, but not listed */
} pass;

static const pass passes[] = {
    {"simplify", ir_simplify},
    {"bounds", ir_check_bounds},
    {"flatten", ir_flatten_cubes},
    {"expand", ir_expand_ops},
    {"pointers", ir_track_pointers},
    {"transpose", ir_shuffle_transpositions},
    {"fuse", ir_fuse},
    {"dot", ir_pack_dots},
    {"maths", ir_inline_maths},
    {"lower", ir_lower},
    {"hoist", ir_hoist},
    {"tile", ir_cut_strips},
    {"thread", ir_thread},
    {"profile", ir_time_loops},
    {"vectorize", ir_vectorize},
    {"prefetch", ir_prefetch},
    {"masks", ir_bound_masks},
    {"strides", ir_find_strides},
    {"nontemporal", ir_mark_nontemporal, .alias = "stream"},
    {"dma", ir_stage_copies},
    {"allocate", ir_allocate_tiles},
};

static const char whole_pipeline[] =
    "bounds,flatten,expand,pointers,simplify,transpose,"
    "fuse,dot,maths,lower,simplify,hoist,tile,thread,profile,vectorize,"
    "prefetch,masks,strides,simplify,nontemporal,dma,allocate";

typedef struct translation {
    const ir_job *job;
    ir_module *module;
    const char *dump_folder;
    uint32_t stages;
    char *text;
} translation;

static bool is_named(const char *name, const char *word, size_t length) {
    return name != NULL && strlen(name) == length && strncmp(name, word, length) == 0;
}

/* Reads the next name of a list; NULL at its end. */
static const pass *next_pass(ir_module *module, const char **list) {
    *list += strspn(*list, ", ");
    const size_t length = strcspn(*list, ", ");
    if (length == 0) {
        return NULL;
    }
    ir_text known = {module};
    for (const pass *p = passes; p < passes + QM_COUNT(passes); p++) {
        if (is_named(p->name, *list, length) || is_named(p->alias, *list, length)) {
            *list += length;
            return p;
        }
        ir_text_printf(&known, "%s%s", p == passes ? "" : ", ", p->name);
    }
    ir_fail(module, (ir_location){0}, QM_ERR_ARGUMENT, "there is no pass '%.*s'; there are %s",
            (int)qm_min(length, 40), *list, known.data);
}

static void choose_skipped(const translation *t, bool skipped[QM_COUNT(passes)]) {
    const qm_compile_options *options = &t->job->options;
    const bool timed = options->time_loops || t->job->only_passes != NULL;
    const bool checked = options->check_bounds || t->job->only_passes != NULL;
    for (size_t i = 0; i < QM_COUNT(passes); i++) {
        skipped[i] = (passes[i].run == ir_time_loops && !timed) ||
                     (passes[i].run == ir_check_bounds && !checked);
    }
    const char *list = options->skip_passes ? options->skip_passes : "";
    for (const pass *p = NULL; (p = next_pass(t->module, &list)) != NULL;) {
        if (p->run == ir_lower || p->run == ir_expand_ops) {
            ir_fail(t->module, (ir_location){0}, QM_ERR_ARGUMENT, "'%s' cannot be skipped",
                    p->name);
        }
        skipped[p - passes] = true;
    }
}

static qm_status write_dump(const char *folder, const char *path, const char *text) {
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
        return QM_FAIL(QM_ERR_IO, "cannot make QMILL_DUMP_IR's folder %s: %s", folder,
                       strerror(errno));
    }
    return qm_output_file_save(path, text, strlen(text));
}

static void dump(translation *t, const char *stage, const char *suffix, const char *text) {
    const qm_compile_options *options = &t->job->options;
    if (options->dump != NULL) {
        options->dump(stage, text, options->dump_user);
    }
    if (t->dump_folder == NULL) {
        return;
    }
    char name[128] = "";
    for (size_t i = 0; i + 1 < sizeof name && t->module->kernel->text[i] != '\0'; i++) {
        const char c = t->module->kernel->text[i];
        name[i] = isalnum((unsigned char)c) ? c : '_';
    }
    const char *path =
        ir_format(t->module, "%s/%s.%02u-%s.%s", t->dump_folder, name, t->stages++, stage, suffix);
    ir_try(t->module, write_dump(t->dump_folder, path, text));
}

static void finish_stage(translation *t, const char *stage) {
    ir_verify(t->module);
    if (t->job->options.dump != NULL || t->dump_folder != NULL) {
        dump(t, stage, "ir", ir_print(t->module));
    }
}

static void translate(ir_module *module, void *argument) {
    translation *t = argument;
    const ir_job *job = t->job;
    t->module = module;
    module->options = &job->machine;
    bool skipped[QM_COUNT(passes)];
    choose_skipped(t, skipped);

    ir_parse(module, job->source, job->length, job->options.name ? job->options.name : "TTIR");
    finish_stage(t, "parse");
    if (job->product == IR_PRODUCT_C) {
        ir_refuse_lowered(module);
    }
    const char *list = job->only_passes ? job->only_passes : whole_pipeline;
    for (const pass *p = NULL; (p = next_pass(module, &list)) != NULL;) {
        if (!skipped[p - passes]) {
            p->run(module);
            finish_stage(t, p->name);
        }
    }
    const char *text = job->product == IR_PRODUCT_C ? ir_emit(module) : ir_print(module);
    if (job->product == IR_PRODUCT_C) {
        dump(t, "emit", "c", text);
    }
    t->text = strdup(text);
    ir_try(module, t->text ? QM_OK : qm_out_of_memory());
}

qm_status ir_translate(const ir_job *job, char **text) {
    translation t = {job, .dump_folder = qm_variable_or("QMILL_DUMP_IR", NULL)};
    QM_TRY(ir_guard(translate, &t));
    *text = t.text;
    return QM_OK;
}
