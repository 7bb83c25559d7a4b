/* inputs.c - make the entry function's parameters inputs or weights, and give their symbolic sizes values.
 * A size has one value throughout the function, so what the user says about one parameter settles it for the others.
 * A parameter `t` that is a tuple becomes the tensors t.0, t.1 and so on. */
#include "frontend/relax/reader.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    Reader *reader;
    Scope *scope;
    NameTable stored_names; /* from a name as TVM would print it to the weight files' own, or to "" if two would */
    NameTable taken;
} Binder;

static void enter_spelling(Binder *binder, const char *prefix, const char *stored, bool lowers) {
    char *spelling = arena_format(binder->reader->context, "%s%s", prefix, stored);
    for (unsigned char *c = (unsigned char *)spelling; *c; c++)
        *c = (unsigned char)(!isalnum(*c) && *c < 0x80 ? '_' : lowers ? tolower(*c) : *c);
    NameEntry *entry = name_table_enter(&binder->stored_names, spelling, strlen(spelling));
    entry->value = (void *)(entry->value && strcmp(entry->value, stored) != 0 ? "" : stored);
}

/* TVM prints `fc.weight` as fc_weight. torch.export makes that p_fc_weight in lower case, or b_... for a buffer. */
static void index_stored_names(Binder *binder) {
    const Bindings *bindings = binder->reader->bindings;
    for (int i = 0; i < bindings->weight_count; i++) {
        for (int j = 0; j < bindings->weights[i].file.count; j++) {
            const char *name = bindings->weights[i].file.tensors[j].name;
            enter_spelling(binder, "", name, false);
            enter_spelling(binder, "p_", name, true);
            enter_spelling(binder, "b_", name, true);
        }
    }
}

/* "" if it is ambiguous. */
static const char *known_name(const Binder *binder, const char *printed) {
    const NameEntry *stored = name_table_find(&binder->stored_names, printed, strlen(printed));
    return stored && !bindings_mention(binder->reader->bindings, printed) ? stored->value : printed;
}

static bool has_axes(const TensorType *stated) {
    return stated->shape && stated->shape->kind == SYNTAX_TUPLE;
}

static void settle_given(Binder *binder, const TensorType *stated, const char *name) {
    const Bindings *bindings = binder->reader->bindings;
    const Tensor *weight = bindings_weight(bindings, name);
    ShapeBinding given = {.type = weight ? weight->type : (Type){.rank = UNKNOWN_EXTENT}};
    for (int i = 0; !weight && i < bindings->shape_count; i++)
        if (strcmp(bindings->shapes[i].name, name) == 0) given = bindings->shapes[i];
    for (int axis = 0; has_axes(stated) && given.type.rank == stated->type.rank && axis < given.type.rank; axis++) {
        const char *symbol = relax_open_symbol(binder->scope, stated->shape->items[axis]);
        Extent size = {given.type.shape[axis]};
        if (symbol && (!given.names[axis] || bindings_extent(bindings, given.names[axis], &size)))
            relax_define(binder->scope, symbol, relax_size(binder->reader, size));
    }
}

static void settle_by_name(Binder *binder, const TensorType *stated, const char *name) {
    Reader *reader = binder->reader;
    for (int axis = 0; has_axes(stated) && axis < stated->type.rank; axis++) {
        const char *symbol = relax_open_symbol(binder->scope, stated->shape->items[axis]);
        const Length *length = bindings_length(reader->bindings, symbol);
        if (length) {
            relax_define(binder->scope, symbol, relax_size(reader, extent_of_length(length)));
        } else if (symbol && strstr(symbol, "batch")) {
            diagnose_note(reader->context, WHOLE_MODEL,
                          "the batch size of input '%s' is symbolic and taken as 1; --shape sets another", name);
            relax_define(binder->scope, symbol, relax_size(reader, (Extent){1}));
        }
    }
}

typedef void (*Settle)(Binder *binder, const TensorType *stated, const char *name);

/* Recurses no deeper than brackets nest, as does bind. */
static bool settle_symbols(Binder *binder, Settle settle, const Syntax *type, const char *name) {
    Reader *reader = binder->reader;
    TensorType stated;
    if (!type) return true;
    if (!relax_charge(reader, (int64_t)strlen(name), type->span)) return false;
    for (int i = 0; syntax_calls(type, "R.Tuple") && i < type->count; i++)
        if (!settle_symbols(binder, settle, type->items[i], arena_format(reader->context, "%s.%d", name, i)))
            return false;
    if (!syntax_is_type(type, "R.Tensor")) return true;
    if (!relax_tensor_type(reader, type, &stated)) return false;
    settle(binder, &stated, known_name(binder, name));
    return true;
}

static const Value *bind_tensor(Binder *binder, const Syntax *type, Origin origin) {
    Reader *reader = binder->reader;
    Context *context = reader->context;
    const char *printed = origin.id, *open_symbol = NULL, *lengths[MAX_SOURCE_RANK] = {0};
    origin.id = known_name(binder, printed);
    if (!*origin.id)
        return relax_error(reader, origin.span, "several of the weights have names that TVM prints as '%s'", printed);
    NameEntry *taken = name_table_enter(&binder->taken, origin.id, strlen(origin.id));
    if (taken->value) return relax_error(reader, origin.span, "two parameters are named '%s'", origin.id);
    TensorType stated;
    if (!relax_tensor_type(reader, type, &stated)) return NULL;
    for (int axis = 0; has_axes(&stated) && axis < stated.type.rank; axis++) {
        const Value *dimension = relax_dimension(reader, binder->scope, stated.shape->items[axis]);
        Extent size;
        if (!dimension) return NULL;
        if (value_as_size(dimension, &size)) stated.type.shape[axis] = extent_most(&size);
        if (dimension->kind == VALUE_LENGTH) lengths[axis] = extent_text(context, &size);
        if (!open_symbol) open_symbol = relax_open_symbol(binder->scope, stated.shape->items[axis]);
    }
    taken->value = bind_parameter(context, reader->importer.graph, reader->bindings, stated.type, lengths, origin);
    if (!taken->value && open_symbol && !bindings_mention(reader->bindings, origin.id))
        diagnose_note(context, NOWHERE, "--bound %s=MAX would leave '%s' to each call", open_symbol, open_symbol);
    return relax_tensor(reader, taken->value);
}

static const Value *bind(Binder *binder, const Syntax *type, Origin origin) {
    Reader *reader = binder->reader;
    if (type && syntax_is_type(type, "R.Tensor")) return bind_tensor(binder, type, origin);
    if (!type || !syntax_calls(type, "R.Tuple"))
        return relax_error(reader, origin.span, "a parameter of the model must be an R.Tensor or an R.Tuple of them");
    const Value **fields = NEW_ARRAY(reader->context, const Value *, type->count);
    for (int i = 0; i < type->count; i++)
        if (!(fields[i] = bind(binder, type->items[i],
                               (Origin){origin.span, arena_format(reader->context, "%s.%d", origin.id, i)})))
            return NULL;
    return relax_tuple(reader, fields, type->count, origin.span);
}

static const Syntax *function_attribute(const Function *function, const char *key) {
    for (int i = 0; i < function->body.count; i++) {
        const Syntax *call = function->body.statements[i].value;
        const Syntax *table = call && syntax_calls(call, "R.func_attr") && call->count ? call->items[0] : NULL;
        for (int j = 0; table && table->kind == SYNTAX_DICTIONARY && j < table->count; j += 2)
            if (literal_equal(&table->items[j]->literal, &LITERAL(STRING(key)))) return table->items[j + 1];
    }
    return NULL;
}

/* TVM's importers can leave the weights as the parameters after the first "num_input", with their values in "params".
 */
bool relax_bind_inputs(Reader *reader, Scope *scope, const Function *entry) {
    Binder binder = {reader, scope, {reader->context}, {reader->context}};
    index_stored_names(&binder);
    static const Settle passes[] = {settle_given, settle_by_name};
    for (int pass = 0; pass < COUNT(passes); pass++)
        for (int i = 0; i < entry->parameter_count; i++)
            if (!settle_symbols(&binder, passes[pass], entry->parameters[i].type, entry->parameters[i].name))
                return false;

    const Syntax *inputs = function_attribute(entry, "num_input"), *stored = function_attribute(entry, "params");
    int64_t first_weight = inputs && inputs->literal.kind == LITERAL_INTEGER ? inputs->literal.integer : INT64_MAX;
    if (stored && (stored->kind != SYNTAX_TUPLE || stored->count != entry->parameter_count - first_weight))
        stored = NULL;
    const Parameter *unbound = NULL;
    for (int i = 0; i < entry->parameter_count; i++) {
        const Parameter *parameter = &entry->parameters[i];
        Origin origin = reader->importer.origin = (Origin){parameter->span, parameter->name};
        bool is_weight = i >= first_weight && !bindings_mention(reader->bindings, known_name(&binder, parameter->name));
        int inputs_before = reader->importer.graph->input_count;
        const Value *value = is_weight && stored ? relax_evaluate(reader, scope, stored->items[i - first_weight])
                                                 : bind(&binder, parameter->type, origin);
        if (!value || !relax_match(reader, scope, parameter->type, value)) return false;
        if (is_weight && !unbound && reader->importer.graph->input_count > inputs_before) unbound = parameter;
        relax_define(scope, parameter->name, value);
    }
    if (!bindings_check_matched(reader->context, reader->bindings, reader->importer.graph)) return false;
    if (unbound)
        diagnose_warning(reader->context, unbound->span,
                         "num_input makes '%s' a weight, but no --weights file has it, so it is an input",
                         unbound->name);
    return true;
}
