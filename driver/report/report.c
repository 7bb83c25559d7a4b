/* report.c - gather the facts about a build, and group them by the operators of the source model.
 * A pass replaces nodes but keeps their ids. The id is therefore what links an operator in the source graph to its form
 * in the rewritten graph, and to the steps that the back end made for it. */
#include "driver/report/report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "codegen/targets/variants.h"
#include "driver/accuracy.h"
#include "driver/report/errors.h"
#include "driver/template.h"
#include "driver/templates.h"
#include "ir/length.h"
#include "ir/quantization.h"
#include "support/file.h"
#include "support/json.h"
#include "support/name_table.h"
#include "support/text.h"

enum { LONGEST_LINE = 400 };

typedef struct {
    const Node *source;         /* the first field, if it gives a tuple */
    const Node *rewritten;      /* NULL if it was folded away */
    const Formats *formats;     /* likewise */
    const OperatorError *error; /* NULL if none was measured */
    int64_t weight_bytes, macs;
} OperatorFacts;

static OperatorFacts *find_operator(const NameTable *index, const Node *node) {
    if (!node || node->kind != NODE_CALL || !node->origin.id) return NULL;
    const NameEntry *entry = name_table_find(index, node->origin.id, strlen(node->origin.id));
    return entry ? entry->value : NULL;
}

static NameTable index_operators(Context *context, const Graph *source) {
    NameTable index = {.context = context};
    for (int i = 0; i < source->node_count; i++) {
        const Node *node = source->nodes[i];
        if (node->kind != NODE_CALL) continue;
        NameEntry *entry = name_table_enter(&index, node->origin.id, strlen(node->origin.id));
        if (!entry->value) entry->value = arena_copy(context, &(OperatorFacts){node}, sizeof(OperatorFacts));
    }
    return index;
}

static NameTable gather_operators(const Build *build) {
    NameTable index = index_operators(build->context, build->source);
    const Compiled *compiled = build->compiled;
    OperatorFacts *facts;
    for (int i = 0; i < build->graph->node_count; i++) {
        const Node *node = build->graph->nodes[i];
        if (node->reason && (facts = find_operator(&index, node)) && !facts->rewritten) facts->rewritten = node;
    }
    for (int i = 0; i < build->folded->node_count; i++)
        if ((facts = find_operator(&index, build->folded->nodes[i])) && !facts->formats)
            facts->formats = &build->plan->choices[i].formats;
    for (int i = 0; build->comparison && i < build->comparison->operator_count; i++) {
        const OperatorError *error = &build->comparison->operators[i];
        if ((facts = find_operator(&index, error->node)) && !facts->error) facts->error = error;
    }
    for (int i = 0; i < compiled->weight_count; i++)
        if ((facts = find_operator(&index, compiled->weights[i].node)))
            facts->weight_bytes += compiled->weights[i].bytes;
    for (int i = 0; i < compiled->step_count; i++)
        if ((facts = find_operator(&index, compiled->steps[i].node))) facts->macs += compiled->steps[i].macs;
    return index;
}

static cJSON *add_row_for(Context *context, cJSON *array, const Node *node) {
    cJSON *row = json_add_row(array);
    json_add_text(context, row, "id", node ? node->origin.id : NULL);
    return row;
}

static void add_type(Context *context, cJSON *row, const Type *type) {
    json_add_text(context, row, "dtype", dtypes[type->dtype].name);
    cJSON *shape = cJSON_AddArrayToObject(row, "shape");
    for (int i = 0; shape && i < type->rank; i++)
        cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)type->shape[i]));
}

static void add_operators(const Build *build, cJSON *root) {
    Context *context = build->context;
    NameTable index = gather_operators(build);
    cJSON *rows = cJSON_AddArrayToObject(root, "ops");
    for (int i = 0; i < build->source->node_count; i++) {
        const Node *node = build->source->nodes[i];
        const OperatorFacts *facts = find_operator(&index, node);
        if (!facts || facts->source != node) continue;
        cJSON *row = add_row_for(context, rows, node);
        json_add_integer(row, "line", node->origin.span.line);
        json_add_text(context, row, "op", node->op->name);
        Type type = facts->rewritten ? facts->rewritten->type : node->type;
        if (facts->rewritten) type.dtype = dtype_to_show(build, facts->rewritten, facts->formats);
        add_type(context, row, &type);
        json_add_text(context, row, "reason", facts->rewritten ? facts->rewritten->reason : "computed at compile time");
        cJSON_AddBoolToObject(row, "folded", !facts->rewritten);
        if (facts->formats) json_add_formats(context, row, facts->formats);
        json_add_integer(row, "weight_bytes", facts->weight_bytes);
        json_add_integer(row, "macs", facts->macs);
        if (facts->error) json_add_operator_error(row, facts->error);
    }
}

static cJSON *add_port(Context *context, cJSON *array, const char *name, const Node *node, WholeQuantization coding) {
    const Type *type = &node->type;
    cJSON *row = json_add_row(array);
    json_add_text(context, row, "name", name);
    add_type(context, row, type);
    json_add_integer(row, "bytes", type_bytes(type));
    if (coding.is_quantized) {
        cJSON_AddNumberToObject(row, "scale", coding.scale);
        json_add_integer(row, "zero_point", coding.zero_point);
    }
    if (!node->extents) return row;
    Type actual = node_type(node);
    json_add_text(context, row, "extents", extents_text(context, &actual, false));
    return row;
}

static void add_interface(const Build *build, cJSON *root) {
    Context *context = build->context;
    const Graph *graph = build->graph;
    cJSON *inputs = cJSON_AddArrayToObject(root, "inputs"), *outputs = cJSON_AddArrayToObject(root, "outputs");
    const WholeQuantization *codings = input_quantizations(context, graph);
    for (int i = 0; i < graph->input_count; i++)
        add_port(context, inputs, graph->inputs[i]->origin.id, graph->inputs[i], codings[i]);
    for (int i = 0; i < graph->output_count; i++) {
        const Node *node = graph->outputs[i].node;
        cJSON *row =
            add_port(context, outputs, output_name(context, graph, i), node, output_quantization(context, node));
        if (build->comparison) json_add_output_error(row, &build->comparison->outputs[i]);
    }
    Lengths lengths = graph_lengths(context, graph);
    cJSON *rows = cJSON_AddArrayToObject(root, "lengths");
    for (int place = 0; place < lengths.count; place++) {
        cJSON *row = json_add_row(rows);
        json_add_text(context, row, "name", lengths.items[place]->name);
        json_add_integer(row, "bound", lengths.items[place]->bound);
        cJSON_AddBoolToObject(row, "kept", lengths.next[place] != NULL);
    }
}

static void add_banks(const Build *build, cJSON *root) {
    cJSON *rows = cJSON_AddArrayToObject(root, "banks");
    for (int i = 0; i < build->codegen.bank_count; i++) {
        const BankFacts *facts = &build->compiled->banks[i];
        cJSON *row = json_add_row(rows);
        json_add_text(build->context, row, "name", build->codegen.banks[i].name);
        json_add_integer(row, "size", build->codegen.banks[i].bytes);
        json_add_integer(row, "bytes", facts->bytes);
        json_add_integer(row, "offset", facts->offset);
        cJSON_AddNumberToObject(row, "accesses", round(facts->accesses));
    }
}

static void add_plan(const Build *build, cJSON *root) {
    Context *context = build->context;
    const Compiled *compiled = build->compiled;
    cJSON *steps = cJSON_AddArrayToObject(root, "steps");
    for (const StepFacts *step = compiled->steps; step < compiled->steps + compiled->step_count; step++) {
        cJSON *row = add_row_for(context, steps, step->node);
        json_add_text(context, row, "description", step->description);
        json_add_integer(row, "kernel", step->kernel);
        json_add_integer(row, "macs", step->macs);
        cJSON_AddBoolToObject(row, "winograd", step->winograd);
    }
    cJSON *buffers = cJSON_AddArrayToObject(root, "buffers");
    for (int i = 0; i < compiled->buffer_count; i++) {
        const BufferFacts *buffer = &compiled->buffers[i];
        cJSON *row = add_row_for(context, buffers, buffer->node);
        json_add_text(context, row, "role", buffer->role);
        json_add_text(context, row, "dtype", dtypes[buffer->dtype].name);
        if (build->codegen.bank_count) json_add_text(context, row, "bank", build->codegen.banks[buffer->bank].name);
        json_add_integer(row, "offset", buffer->offset);
        json_add_integer(row, "bytes", buffer->bytes);
        json_add_integer(row, "first_step", buffer->first_step);
        json_add_integer(row, "last_step", buffer->last_step);
    }
    cJSON *weights = cJSON_AddArrayToObject(root, "weights");
    for (int i = 0; i < compiled->weight_count; i++) {
        const WeightFacts *weight = &compiled->weights[i];
        cJSON *row = add_row_for(context, weights, weight->node);
        json_add_text(context, row, "dtype", dtypes[weight->dtype].name);
        json_add_integer(row, "elements", weight->elements);
        json_add_integer(row, "bytes", weight->bytes);
    }
}

/* The model's text, with long lines cut short. Empty for a binary model. Relay's metadata ends the text and is left
 * out. That of TVMScript comes first, so its lines are left empty, and the others keep their numbers. */
static void add_source(Context *context, cJSON *root) {
    static const char metadata[] = "#[metadata]", script_metadata[] = "metadata = tvm.ir.load_json(\"\"\"{";
    cJSON *lines = cJSON_AddArrayToObject(root, "source");
    Bytes rest = context->source.text;
    for (bool in_metadata = false; lines && rest.size;) {
        const uint8_t *end = memchr(rest.data, '\n', rest.size);
        size_t length = end ? (size_t)(end - rest.data) : rest.size, taken = length + (end != NULL);
        char *line = arena_string(context, (const char *)rest.data, length < LONGEST_LINE ? length : LONGEST_LINE);
        if (strncmp(line, metadata, strlen(metadata)) == 0) break;
        in_metadata |= strncmp(line, script_metadata, strlen(script_metadata)) == 0;
        for (char *blank = line; (blank = strpbrk(blank, "\t\r"));) *blank = ' ';
        const char *shown = arena_format(context, "%s%s", printable(context, line), length > LONGEST_LINE ? "..." : "");
        cJSON_AddItemToArray(lines, cJSON_CreateString(in_metadata ? "" : shown));
        in_metadata &= !strstr(line, "\"\"\")");
        rest = (Bytes){rest.data + taken, rest.size - taken};
    }
}

static void add_totals(const Build *build, cJSON *root) {
    const Compiled *compiled = build->compiled;
    json_add_integer(root, "workspace_bytes", compiled->workspace_bytes);
    json_add_integer(root, "state_bytes", compiled->state_bytes);
    json_add_integer(root, "stack_bytes", compiled->stack_bytes);
    json_add_integer(root, "io_bytes", compiled->io_bytes);
    json_add_integer(root, "ram_bytes", ram_bytes(compiled));
    json_add_integer(root, "weight_bytes", compiled->weight_bytes);
    json_add_integer(root, "code_bytes", compiled->code_bytes);
    json_add_integer(root, "flash_bytes", flash_bytes(compiled));
    json_add_integer(root, "macs", compiled->macs);
    if (compiled->weights_file.size)
        json_add_text(build->context, root, "code_id", arena_format(build->context, "%016" PRIx64, compiled->code_id));
    cJSON *budgets = cJSON_AddObjectToObject(root, "budgets");
    if (build->codegen.max_ram) json_add_integer(budgets, "ram_bytes", build->codegen.max_ram);
    if (build->codegen.max_flash) json_add_integer(budgets, "flash_bytes", build->codegen.max_flash);
    if (build->codegen.step_work) json_add_integer(budgets, "step_work", build->codegen.step_work);
    if (build->options->max_error > 0) cJSON_AddNumberToObject(budgets, "error", build->options->max_error);
    if (build->comparison) json_add_comparison(build->context, root, build->comparison);
}

/* A comparison is made afresh on the finished code, so its figures take the top level if there is one. */
static void add_measurement(const Build *build, cJSON *root) {
    const Tuning *tuning = build->tuning;
    if (!tuning) return;
    json_add_integer(root, "widened_ops", tuning->widened_calls);
    json_add_text(build->context, root, "measured_on",
                  !tuning->sample_count ? NULL
                  : tuning->made_up     ? "made-up"
                                        : "input");
    if (tuning->max_error > 0) cJSON_AddNumberToObject(root, "max_error", tuning->max_error);
    if (build->comparison) return;
    cJSON_AddNumberToObject(root, "error", tuning->error);
    json_add_integer(root, "samples", tuning->sample_count);
}

static void add_settings(const Build *build, cJSON *root) {
    Context *context = build->context;
    const Target *target = build->codegen.target;
    json_add_text(context, root, "model", path_base_name(context->source.path));
    json_add_text(context, root, "precision", build_precision_name(build));
    cJSON *machine = cJSON_AddObjectToObject(root, "target");
    json_add_text(context, machine, "description", variants_description(context, target));
    json_add_text(context, machine, "triple", target->triple);
    json_add_text(context, machine, "cpu", target->cpu);
    json_add_text(context, machine, "features", target->features);
}

/* Only for a list of CPUs. A variant's weights are those that it adds to what the better ones have stored. */
static void add_variants(const Build *build, cJSON *root) {
    const Target *target = build->codegen.target;
    if (!target->variant_name) return;
    cJSON *rows = cJSON_AddArrayToObject(root, "variants");
    int64_t stored = 0;
    for (const Compiled *variant = build->compiled->variants; target; target = target->fallback, variant++) {
        cJSON *row = json_add_row(rows);
        json_add_text(build->context, row, "cpu", target->variant_name);
        json_add_text(build->context, row, "features", target->features);
        json_add_integer(row, "workspace_bytes", variant->workspace_bytes);
        json_add_integer(row, "added_weight_bytes", variant->weight_bytes - stored);
        stored = variant->weight_bytes;
    }
}

Bytes report_json(const Build *build) {
    Context *context = build->context;
    cJSON *root = json_document(context);
    add_settings(build, root);
    add_totals(build, root);
    add_variants(build, root);
    add_measurement(build, root);
    add_interface(build, root);
    add_operators(build, root);
    add_banks(build, root);
    add_plan(build, root);
    add_source(context, root);
    return json_print(context, root);
}

Bytes report_html(const Build *build) {
    Bytes json = report_json(build);
    /* The JSON goes inside a script element, which a name containing "</script>" could end. In JSON a < can occur only
     * within a string, so every one can safely be escaped. */
    Text data = {.context = build->context};
    for (const char *at = (const char *)json.data; *at; at++) {
        if (*at == '<')
            text_format(&data, "\\u003c");
        else if (*at != '\t')
            text_append(&data, at, 1);
    }
    const Substitution parts[] = {{"style", REPORT_STYLE}, {"script", REPORT_SCRIPT}, {"data", data.data}};
    return template_fill(build->context, REPORT_TEMPLATE, parts, COUNT(parts));
}

Bytes report_summary(const Build *build) {
    const Compiled *compiled = build->compiled;
    Text text = {.context = build->context};
    text_format(&text, "%s: %s, %s, ", build->codegen.prefix,
                variants_description(build->context, build->codegen.target), build_precision_name(build));
    if (build->options->weight_bits) text_format(&text, "%d-bit weights, ", build->options->weight_bits);
    if (build->tuning) text_format(&text, "%s, ", tuning_text(build->context, build->tuning));
    if (build->tuning && build->tuning->widened_calls) text_format(&text, "%d widened, ", build->tuning->widened_calls);
    text_format(&text, "RAM %" PRId64 " bytes (workspace %" PRId64 ", stack %" PRId64 ", I/O %" PRId64 "), ",
                ram_bytes(compiled), compiled->workspace_bytes, compiled->stack_bytes, compiled->io_bytes);
    for (int i = 0; i < build->codegen.bank_count; i++)
        text_format(&text, "%" PRId64 " of the workspace in %s, ", compiled->banks[i].bytes,
                    build->codegen.banks[i].name);
    text_format(&text, "flash %" PRId64 " bytes (weights %" PRId64 ", code %" PRId64 ")\n", flash_bytes(compiled),
                compiled->weight_bytes, compiled->code_bytes);
    return text_bytes(&text);
}
