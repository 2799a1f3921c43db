/* The file as a whole: the prelude, the kernel's function and its manifest. */
#include "compiler/emit/emit.h"

#include <inttypes.h>
#include <string.h>

/* The build embeds these, from op/kernel_abi.h and prelude/. */
extern const unsigned char ir_prelude_abi[], ir_prelude_base[], ir_prelude_x86[],
    ir_prelude_scalar[], ir_prelude_vector[], ir_prelude_arithmetic[], ir_prelude_maths[],
    ir_prelude_matmul[], ir_prelude_soft_libm[], ir_prelude_bounds[];

static void add_part(ir_text *file, const unsigned char *part) {
    ir_text_printf(file, "%s\n", (const char *)part);
}

static void choose_shape(ir_text *file, bool wide, uint32_t bits) {
    ir_text_printf(file, "#undef SHAPE\n#undef WIDE\n#undef BITS\n");
    ir_text_printf(file, "#define SHAPE %s%u\n#define WIDE %d\n#define BITS %u\n", wide ? "v" : "",
                   bits, wide, bits);
}

static void add_matmuls(const ir_emitter *e, ir_text *file, bool wide, uint32_t bits) {
    for (ir_element element = 0; element < IR_ELEMENTS; element++) {
        const ir_type type = ir_scalar(element);
        if (e->multiplies[element][wide] && ir_lane_bits(e, type) == bits) {
            ir_text_printf(file, "#undef KIND\n#define KIND %c\n", ir_is_float(type) ? 'f' : 'i');
            add_part(file, ir_prelude_matmul);
        }
    }
}

/* Most of the prelude is generic, and is included once for each shape. */
static void add_prelude(const ir_emitter *e, ir_text *file) {
    ir_text_printf(file, "/* Compiled by qmill " QM_VERSION " for %s. */\n#define LANES %u\n",
                   e->target->name, e->target->lanes);
    add_part(file, ir_prelude_abi);
    add_part(file, ir_prelude_base);
    add_part(file, ir_prelude_x86);
    for (int wide = 0; wide <= 1; wide++) {
        for (uint32_t bits = 32; bits <= 64; bits *= 2) {
            choose_shape(file, wide, bits);
            add_part(file, wide ? ir_prelude_vector : ir_prelude_scalar);
            add_part(file, ir_prelude_arithmetic);
            if (bits == 32) {
                add_part(file, ir_prelude_maths);
            }
            add_matmuls(e, file, wide, bits);
        }
    }
    if (e->needs_soft_libm) {
        add_part(file, ir_prelude_soft_libm);
    }
    if (e->checks_bounds) {
        add_part(file, ir_prelude_bounds);
    }
}

static void emit_parameters(ir_emitter *e, ir_list parameters) {
    if (parameters.count > QM_MAX_PARAMETERS) {
        ir_fail(e->module, e->module->kernel->location, QM_ERR_LIMIT,
                "the kernel has %u parameters, and the limit is %d", parameters.count,
                QM_MAX_PARAMETERS);
    }
    e->manifest.parameters = parameters.count;
    for (uint32_t i = 0; i < parameters.count; i++) {
        const ir_type type = parameters.at[i]->type;
        const char *value = ir_format(e->module, "k->parameters[%u].value", i);
        if (ir_is_float(type)) {
            value = ir_format(e->module, "real_64(%s)", value);
        }
        ir_declare(e, parameters.at[i], ir_c_narrow(e, type, value));
        e->manifest.pointers |= (uint64_t)type.pointer << i;
    }
}

/* Records in the manifest which pointer parameters the kernel is known to store through. */
static void note_write(ir_op *op, void *user) {
    qm_manifest *manifest = user;
    if (op->code == IR_STORE || op->code == IR_WRITE || op->code == IR_ATOMIC_RMW ||
        op->code == IR_ATOMIC_CAS) {
        const ir_value *parameter = ir_parameter_of(op);
        manifest->written |= parameter ? (uint64_t)1 << parameter->index : 0;
    }
}

static void emit_manifest(ir_emitter *e) {
    const qm_manifest *m = &e->manifest;
    const char *name = e->module->kernel->text;
    ir_text strings = {e->module};
    ir_text_add(&strings, name, strlen(name) + 1);
    ir_text_add(&strings, m->prints ? e->prints.data : "", e->prints.length);
    ir_text_add(&strings, m->loops ? e->loops.data : "", e->loops.length);
    ir_line(e, "EXPORTED const struct {");
    ir_line(e, "qm_manifest manifest;");
    ir_line(e, "char strings[%zu];", strings.length);
    ir_line(e, "} qm_kernel_manifest = {");
    ir_line(e, "{QM_MANIFEST_MARK, \"%s\", .pointers = %#" PRIx64 ", .written = %#" PRIx64 ",",
            e->target->name, m->pointers, m->written);
    ir_line(e, " .needs = {{%u, %u}, .uses_scratch = %u, .takes_team = %d},",
            m->needs.tile_bytes[QM_COMMON_TILES], m->needs.tile_bytes[QM_OWN_TILES],
            m->needs.uses_scratch, e->module->kernel->attribute[IR_TEAM]);
    ir_line(e, " .parameters = %u, .prints = %u, .loops = %u, .string_bytes = %zu},", m->parameters,
            m->prints, m->loops, strings.length);
    ir_line(e, "%s,", ir_c_string(e, strings.data, strings.length - 1));
    ir_line(e, "};");
}

const char *ir_emit(ir_module *module) {
    ir_emitter e = {
        module, module->options->target, {module}, .prints = {module}, .loops = {module}};
    ir_block *body = module->kernel->blocks[0];
    ir_normalize(module);
    ir_line(&e, "static void kernel(const qm_instance *k) {");
    ir_line(&e, "u32 turns = 0;");
    emit_parameters(&e, body->arguments);
    ir_emit_block(&e, body);
    ir_line(&e, "}\n");
    ir_line(&e,
            "EXPORTED int " QM_KERNEL_ENTRY "(struct qm_worker *worker, const void *instance) {");
    ir_line(&e, "kernel(instance);");
    ir_line(&e, "return 0;");
    ir_line(&e, "}\n");
    ir_walk(body, note_write, &e.manifest);
    emit_manifest(&e);

    ir_text file = {module};
    add_prelude(&e, &file);
    ir_text_add(&file, e.code.data, e.code.length);
    return file.data;
}
