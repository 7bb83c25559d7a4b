/* reader.c - read TVMScript: parse it, run its entry function on the model's parameters, and take its outputs. */
#include "frontend/relax/reader.h"

#include "frontend/frontend.h"
#include "frontend/selection.h"
#include "support/text.h"

#include <string.h>

enum { NAMES_SHOWN = 8 };

/* The function that --signature names, or else `main`, or else the only one that is public. */
static const Function *find_entry(Reader *reader) {
    const char *asked = reader->bindings->signature;
    const Value *named = relax_lookup(reader->functions, asked ? asked : "main");
    if (named && named->kind == VALUE_FUNCTION && !named->function->is_lowered) return named->function;
    const Function *last = NULL;
    Text names = {.context = reader->context};
    int count = 0;
    for (int i = 0; i < reader->script->top.count; i++) {
        const Function *function = reader->script->top.statements[i].function;
        if (!function || function->is_lowered || (function->is_private && reader->script->name)) continue;
        if (count <= NAMES_SHOWN)
            text_format(&names, "%s%s", count ? ", " : "", count < NAMES_SHOWN ? function->name : "...");
        last = function;
        count++;
    }
    if (count == 1 && !asked) return last;
    if (count)
        relax_error(reader, WHOLE_MODEL, "the module has no function '%s'; --signature can choose one of: %s",
                    asked ? asked : "main", names.data);
    else
        relax_error(reader, WHOLE_MODEL, "the file has no public @R.function; ampc reads Relax, and no T.prim_func");
    return NULL;
}

static bool add_outputs(Reader *reader, const Value *value, Nesting *nesting, Span at) {
    if (value->kind == VALUE_TENSOR || value->kind == VALUE_MISSING) {
        graph_output(reader->context, reader->importer.graph, value->kind == VALUE_TENSOR ? value->node : NULL, NULL);
        return true;
    }
    if (value->kind != VALUE_TUPLE)
        return relax_error(reader, at, "the result must be tensors, but it holds %s",
                           relax_describe(reader->context, value));
    Nesting *fields = NEW_ARRAY(reader->context, Nesting, value->count);
    *nesting = (Nesting){.is_tuple = true, .count = value->count, .fields = fields};
    for (int i = 0; i < value->count; i++)
        if (!add_outputs(reader, value->fields[i], &fields[i], at)) return false;
    return true;
}

/* An output that is not supported does no harm if --output drops it. It holds its place until then. */
static bool check_outputs(Reader *reader) {
    Graph *graph = reader->importer.graph;
    const char **names = NEW_ARRAY(reader->context, const char *, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) names[i] = output_name(reader->context, graph, i);
    const bool *needed = outputs_needed(reader->context, reader->bindings, names, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        if (graph->outputs[i].node) continue;
        if (needed[i]) return import_check_supported(&reader->importer);
        if (!(graph->outputs[i].node = import_number(&reader->importer, DTYPE_FLOAT32, 0))) return false;
    }
    return true;
}

static bool run_script(Reader *reader) {
    const Script *script = reader->script;
    if (script->name) relax_define(reader->functions, script->name, relax_value(reader, (Value){VALUE_MODULE}));
    const Function *entry = relax_run(reader, reader->functions, &script->top) ? find_entry(reader) : NULL;
    Scope *scope = relax_scope(reader, reader->functions);
    if (!entry || !relax_bind_inputs(reader, scope, entry)) return false;
    const Value *result = relax_run_function(reader, scope, entry);
    Graph *graph = reader->importer.graph;
    Nesting *nesting = NEW(reader->context, Nesting);
    graph->nesting = nesting;
    return result && add_outputs(reader, result, nesting, entry->span) && check_outputs(reader) &&
           (graph->output_count || relax_error(reader, entry->span, "the result is empty: it holds no tensor"));
}

Graph *read_relax(Context *context, Bytes text, Bindings *bindings) {
    Reader reader = {
        .context = context,
        .importer = {context, NEW(context, Graph), .gathers = bindings->gathers},
        .bindings = bindings,
        .script = relax_parse_script(context, text),
        .constants = {context},
        .signatures = {context},
    };
    if (!reader.script && !strstr(arena_string(context, (const char *)text.data, text.size), "R.function"))
        diagnose_note(context, NOWHERE,
                      "a .py model is TVMScript; ampc runs no Python, so export any other model as ONNX");
    reader.functions = relax_scope(&reader, NULL);
    return reader.script && run_script(&reader) ? graph_finish(context, reader.importer.graph) : NULL;
}
