/* stub.c - write the C header (the stub) by filling in the template runtime_stub/stub.h.in.
 * A name from the model could hold any text, so it appears only as an identifier that ampc has made from it, or escaped
 * inside a comment. Nothing in the header depends on a path or on the time. */
#include "driver/stub.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/targets/variants.h"
#include "driver/identifier.h"
#include "driver/template.h"
#include "driver/templates.h"
#include "ir/length.h"
#include "ir/operator.h"
#include "ir/quantization.h"
#include "support/name_table.h"
#include "support/text.h"

enum { LONGEST_QUOTE = 200 };

/* Quotes a string so that it is safe both in a C comment and in a string literal. Asterisks are escaped so that it
 * cannot end a comment, and question marks so that it cannot form a trigraph. */
static const char *quoted(Context *context, const char *string) {
    Text text = {.context = context};
    for (const char *at = string; *at && text.size < LONGEST_QUOTE; at++) {
        bool inert = *at >= ' ' && *at <= '~' && !strchr("*?\"\\", *at);
        text_format(&text, inert ? "%c" : "\\%03o", (unsigned char)*at);
    }
    return arena_format(context, "\"%s\"", text.size ? text.data : "");
}

static const char *number(Context *context, int64_t value) {
    return arena_format(context, "%" PRId64, value);
}

typedef struct {
    Text macros, sizes;
    Text parameters, outputs, memory; /* the first has the tensors and the lengths */
    bool has_dtype[DTYPE_COUNT], has_lengths;
} Interface;

typedef struct {
    bool is_input;
    const char *name, *identifier;
    const Type *type;
    const char *const *lengths; /* the identifiers of the run-time lengths, by place */
} Port;

/* The lengths' own names might end the comment that this goes into. */
static const char *port_shape_text(Context *context, Port port) {
    Type type = *port.type;
    for (int axis = 0; axis < type.rank; axis++) {
        Extent size = type_size(&type, axis);
        for (int place = 0; place < MOST_LENGTHS; place++)
            if (size.lengths[place])
                size.lengths[place] = arena_copy(context, &(Length){port.lengths[place]}, sizeof(Length));
        type_set_extent(context, &type, axis, NULL);
        type_set_extent(context, &type, axis, &size);
    }
    return extents_text(context, &type, false);
}

static void describe_port(Context *context, const char *prefix, Port port, Interface *interface) {
    const Type *type = port.type;
    const char *macro = identifier_upper(context, arena_format(context, "%s_%s", prefix, port.identifier));
    Text *text = &interface->macros;
    text_format(text, "/* %s %s: %s %s%s */\n", port.is_input ? "Input" : "Output", quoted(context, port.name),
                dtypes[type->dtype].name, port_shape_text(context, port),
                type->extents ? ". The macros are for the greatest lengths." : "");
    text_format(text, "#define %s_RANK %d\n#define %s_SHAPE {", macro, type->rank, macro);
    for (int i = 0; i < type->rank; i++) text_format(text, "%s%" PRId64, i ? ", " : "", type->shape[i]);
    text_format(text, "%s}\n", type->rank ? "" : "1"); /* C has no empty initializer */
    text_format(text, "#define %s_ELEMENTS %" PRId64 "\n", macro, type_elements(type));
    text_format(text, "#define %s_BYTES %" PRId64 "\n\n", macro, type_bytes(type));
    text_format(&interface->parameters, "%s%s *%s, ", port.is_input ? "const " : "", dtypes[type->dtype].c_name,
                port.identifier);
    if (!port.is_input) text_format(&interface->outputs, "%s *%s, ", dtypes[type->dtype].c_name, port.identifier);
    interface->has_dtype[type->dtype] = true;
}

static void describe_length(Context *context, const char *prefix, const Lengths *lengths, int place,
                            const char *identifier, Interface *interface) {
    const Length *length = lengths->items[place];
    bool is_kept = lengths->next[place];
    const char *macro = identifier_upper(context, arena_format(context, "%s_%s", prefix, identifier));
    text_format(&interface->macros,
                "/* The length %s is %s, from %" PRId64 " up to this. */\n#define %s_MAX %" PRId64 "\n\n",
                quoted(context, length->name), is_kept ? "kept in the state" : "given at each call",
                lengths_least(lengths, place), macro, length->bound);
    if (!is_kept) text_format(&interface->parameters, "size_t %s, ", identifier);
}

/* The header's own names come first, so that they stay as they are and a tensor called `state` gives way. */
static const char **make_identifiers(Context *context, const char *const *names, int count, Strings own) {
    int first = own.count;
    for (int i = 0; i < count; i++) APPEND(context, own.items, own.count, names[i]);
    identifiers_make_distinct(context, own.items, own.count);
    return own.items + first;
}

/* The parameters that come after the lengths. Returns the names that no tensor may have. */
static Strings describe_memory(Context *context, const CodegenOptions *codegen, const Compiled *compiled,
                               Interface *interface) {
    Strings names = {0};
    Text *memory = &interface->memory;
    if (codegen->interface_for_weights) {
        APPEND(context, names.items, names.count, "weights");
        text_format(memory, "const struct %s_weights *weights, ", codegen->prefix);
    }
    if (compiled->state_bytes) {
        APPEND(context, names.items, names.count, "state");
        text_format(memory, "void *state, ");
    }
    for (int i = 0; i < codegen->bank_count; i++) {
        const char *name = arena_format(context, BANK_PARAMETER "%s", codegen->banks[i].name);
        APPEND(context, names.items, names.count, name);
        text_format(memory, "%svoid *%s", i ? ", " : "", name);
        text_format(&interface->sizes, "#define %s_BYTES %" PRId64 "\n",
                    identifier_upper(context, arena_format(context, "%s_%s", codegen->prefix, name)),
                    compiled->banks[i].bytes);
    }
    if (!codegen->bank_count) {
        text_format(memory, "void *workspace");
        text_format(&interface->sizes, "#define %s_WORKSPACE_BYTES %" PRId64 "\n",
                    identifier_upper(context, codegen->prefix), compiled->workspace_bytes);
    }
    if (codegen->step_work) APPEND(context, names.items, names.count, "job");
    return names;
}

/* Relay's spelling is exact and does not depend on the locale, but it gives a whole number no point. */
static const char *float_text(Context *context, double value) {
    const char *text = literal_text(context, &LITERAL(REAL(value)));
    return strpbrk(text, ".e") ? text : arena_format(context, "%.*s.0f", (int)strlen(text) - 1, text);
}

static WholeQuantization port_quantization(Context *context, const Graph *graph, const WholeQuantization *inputs,
                                           int port) {
    return port < graph->input_count ? inputs[port]
                                     : output_quantization(context, graph->outputs[port - graph->input_count].node);
}

static void describe_quantization(Context *context, const char *prefix, const Graph *graph, const char **identifiers,
                                  Text *text) {
    const WholeQuantization *inputs = input_quantizations(context, graph);
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        WholeQuantization port = port_quantization(context, graph, inputs, i);
        if (!port.is_quantized) continue;
        const char *macro = identifier_upper(context, arena_format(context, "%s_%s", prefix, identifiers[i]));
        text_format(text, "/* An element q of %s stands for SCALE * (q - ZERO_POINT). */\n", identifiers[i]);
        text_format(text, "#define %s_SCALE %s\n#define %s_ZERO_POINT (%" PRId64 ")\n\n", macro,
                    float_text(context, port.scale), macro, port.zero_point);
    }
}

static Interface describe_interface(const Build *build, const Compiled *compiled) {
    Context *context = build->context;
    const char *prefix = build->codegen.prefix;
    const Graph *graph = build->graph;
    Text empty = {.context = context};
    Interface interface = {empty, empty, empty, empty, empty};
    Strings own = describe_memory(context, &build->codegen, compiled, &interface);
    Lengths lengths = graph_lengths(context, graph);
    int inputs = graph->input_count, count = inputs + graph->output_count;
    const char **names = NEW_ARRAY(context, const char *, count + lengths.count);
    for (int i = 0; i < count; i++)
        names[i] = i < inputs ? graph->inputs[i]->origin.id : output_name(context, graph, i - inputs);
    for (int i = 0; i < lengths.count; i++) names[count + i] = lengths.items[i]->name;
    const char **identifiers = make_identifiers(context, names, count + lengths.count, own);

    for (int i = 0; i < count; i++) {
        const Node *node = i < inputs ? graph->inputs[i] : graph->outputs[i - inputs].node;
        Type type = node_type(node);
        describe_port(context, prefix, (Port){i < inputs, names[i], identifiers[i], &type, identifiers + count},
                      &interface);
    }
    for (int i = 0; i < lengths.count; i++)
        describe_length(context, prefix, &lengths, i, identifiers[count + i], &interface);
    interface.has_lengths = lengths.count > 0;
    describe_quantization(context, prefix, graph, identifiers, &interface.macros);
    return interface;
}

static const char *only_if(bool condition) {
    return condition ? "" : NULL;
}

/* As an initializer; NULL unless --cpu was a list. */
static const char *variant_names(Context *context, const Target *best) {
    Text text = {.context = context};
    for (const Target *target = best; best->variant_name && target; target = target->fallback)
        text_format(&text, "%s%s%s", target == best ? "{" : "", quoted(context, target->variant_name),
                    target->fallback ? ", " : "}");
    return text.data;
}

/* As an initializer, a line for each. */
static const char *kernel_names(Context *context, const Compiled *compiled) {
    Text text = {.context = context};
    text_format(&text, "{");
    for (int i = 0; i < compiled->kernel_count; i++) {
        const Node *node = compiled->kernels[i];
        const char *name = arena_format(context, "%s (%s)", node->origin.id ? node->origin.id : "",
                                        node->op ? node->op->name : "copy");
        text_format(&text, "%s \\\n    %s", i ? "," : "", quoted(context, name));
    }
    text_format(&text, "%s}", compiled->kernel_count ? "" : "\"\"");
    return text.data;
}

/* A directive for each entry point that the object has, to give it its second name. */
static const char *renamings(const Build *build, const Compiled *compiled, const char *directive, unsigned stamp) {
    const CodegenOptions *codegen = &build->codegen;
    const struct {
        const char *name;
        bool exists;
    } entries[] = {
        {"run", true},
        {"run_parallel", codegen->threads > 0},
        {"reset", compiled->state_bytes > 0},
        {"variant", codegen->target->variant_name != NULL},
        {"check_weights", codegen->interface_for_weights != NULL},
        {"start", codegen->step_work > 0},
        {"step", codegen->step_work > 0},
        {"cancel", codegen->step_work > 0},
        {"self_test", codegen->self_test != NULL},
    };
    Text text = {.context = build->context};
    for (int i = 0; i < COUNT(entries); i++)
        if (entries[i].exists)
            text_format(&text, "%s %s_%s %s_%s" STAMP_FORMAT "\n", directive, codegen->prefix, entries[i].name,
                        codegen->prefix, entries[i].name, stamp);
    return text.data;
}

/* On bare metal, the start-up code of a program that is built without the FPU leaves it off. */
static bool needs_arm_fpu(const Target *target) {
    bool is_arm = target->architecture == ARCHITECTURE_THUMB || target->architecture == ARCHITECTURE_ARM;
    return is_arm && target->bare_metal && target->has_fpu;
}

static Bytes print(const Build *build, const Compiled *compiled, unsigned stamp) {
    Context *context = build->context;
    const CodegenOptions *codegen = &build->codegen;
    const Target *target = codegen->target;
    Interface interface = describe_interface(build, compiled);
    bool is_apart = codegen->interface_for_weights != NULL;
    const Substitution substitutions[] = {
        {"prefix", codegen->prefix},
        {"PREFIX", identifier_upper(context, codegen->prefix)},
        {"target", quoted(context, variants_description(context, target))},
        {"variants", variant_names(context, target)},
        {"needs_system", only_if(!target->bare_metal)},
        {"needs_fpu", only_if(needs_arm_fpu(target))},
        {"needs_helium", only_if(target->has_helium)},
        {"workspace_sizes", interface.sizes.data},
        {"workspace_align", number(context, target->alignment)},
        {"stack_bytes", number(context, compiled->stack_bytes)},
        {"tensors", (const char *)text_bytes(&interface.macros).data},
        {"parameters", (const char *)text_bytes(&interface.parameters).data},
        {"outputs", (const char *)text_bytes(&interface.outputs).data},
        {"memory", interface.memory.data},
        {"ok", number(context, RUN_OK)},
        {"null_pointer", number(context, RUN_NULL_POINTER)},
        {"misaligned_workspace", number(context, RUN_MISALIGNED_WORKSPACE)},
        {"unsupported_cpu", number(context, RUN_UNSUPPORTED_CPU)},
        {"amx_refused", number(context, RUN_AMX_REFUSED)},
        {"bad_index", number(context, RUN_BAD_INDEX)},
        {"lengths", only_if(interface.has_lengths)},
        {"sizes", only_if(interface.has_lengths || is_apart)},
        {"bad_length", number(context, RUN_BAD_LENGTH)},
        {"state_bytes", compiled->state_bytes ? number(context, compiled->state_bytes) : NULL},
        {"misaligned_state", number(context, RUN_MISALIGNED_STATE)},
        {"pragmas", renamings(build, compiled, "#pragma redefine_extname", stamp)},
        {"defines", renamings(build, compiled, "#define", stamp)},
        {"weights_bytes", is_apart ? number(context, compiled->weight_bytes) : NULL},
        {"reset_weights", is_apart ? arena_format(context, "const struct %s_weights *weights, ", codegen->prefix) : ""},
        {"misaligned_weights", number(context, RUN_MISALIGNED_WEIGHTS)},
        {"wrong_weights", number(context, RUN_WRONG_WEIGHTS)},
        {"damaged_weights", is_apart || codegen->self_test ? number(context, RUN_DAMAGED_WEIGHTS) : NULL},
        {"wrong_result", codegen->self_test ? number(context, RUN_WRONG_RESULT) : NULL},
        {"step_work", codegen->step_work ? number(context, codegen->step_work) : NULL},
        {"job_pointers", number(context, compiled->job_pointers)},
        {"pending", number(context, RUN_PENDING)},
        {"no_job", number(context, RUN_NO_JOB)},
        {"partial_state", number(context, RUN_PARTIAL_STATE)},
        {"kernel_count", number(context, compiled->kernel_count)},
        {"kernel_names", codegen->hooks ? kernel_names(context, compiled) : NULL},
        {"offload", only_if(codegen->offload)},
        {"not_initialized", number(context, RUN_NOT_INITIALIZED)},
        {"threads", codegen->threads ? number(context, codegen->threads) : NULL},
        {"bfloat16", only_if(interface.has_dtype[DTYPE_BFLOAT16])},
        {"float16", only_if(interface.has_dtype[DTYPE_FLOAT16])},
    };
    return template_fill(context, STUB_TEMPLATE, substitutions, COUNT(substitutions));
}

/* The stamp is a hash of the header's text. It depends on nothing else, so retrained weights of the same shapes leave
 * the header unchanged. */
static unsigned compute_stamp(const void *build, const Compiled *compiled) {
    Bytes header = print(build, compiled, 0);
    return (uint32_t)name_hash((const char *)header.data, header.size);
}

void stub_request_stamp(Build *build) {
    build->codegen.stamp.compute = build->codegen.generic_entry ? NULL : compute_stamp; /* that has no header */
    build->codegen.stamp.user = build;
}

const char *stub_assumptions(const Build *build) {
    Context *context = build->context;
    const Graph *graph = build->graph;
    const WholeQuantization *inputs = input_quantizations(context, graph);
    Text text = {.context = context};
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        const Node *port = i < graph->input_count ? graph->inputs[i] : graph->outputs[i - graph->input_count].node;
        WholeQuantization coding = port_quantization(context, graph, inputs, i);
        text_format(&text, "%s %s ", dtypes[port->type.dtype].name, shape_text(context, &port->type));
        if (coding.is_quantized) text_format(&text, "%a %" PRId64 " ", coding.scale, coding.zero_point);
    }
    return (const char *)text_bytes(&text).data;
}

Bytes stub_print(const Build *build) {
    return print(build, build->compiled, compute_stamp(build, build->compiled));
}

bool stub_recognize(Bytes contents) {
    static const char opening[] = "/* Written by ampc,";
    return contents.size >= strlen(opening) && memcmp(contents.data, opening, strlen(opening)) == 0;
}
