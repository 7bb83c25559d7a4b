/* call.c - match the arguments of an operator's call with its signature, and run its row. */
#include "frontend/relax/operator.h"
#include "frontend/relax/reader.h"
#include "ir/symbolic.h"

#include <string.h>

typedef struct {
    const RelaxOperator *row;
    const Function *signature;
} Known;

/* Each returns false, with no diagnostic, if the value is not of its kind. */
typedef bool (*Take)(Reader *reader, RelaxCall *call, const Value *value, Argument *argument);

static Node *number_node(Importer *importer, const Value *value, Dtype dtype) {
    if (value->kind == VALUE_LENGTH) return import_cast(importer, import_extent(importer, *value->extent), dtype);
    if (value_is(value, LITERAL_REAL)) return import_number(importer, dtype, value->literal.real);
    return import_constant(importer,
                           tensor_of_integers(importer->context, (Type){.dtype = dtype}, &value->literal.integer));
}

static bool add_input(Reader *reader, RelaxCall *call, const Value *value, Dtype number_dtype) {
    bool is_real = value_is(value, LITERAL_REAL), is_bool = value_is(value, LITERAL_BOOL);
    bool is_number = is_real || is_bool || value_is(value, LITERAL_INTEGER) || value->kind == VALUE_LENGTH;
    if (!is_number && value->kind != VALUE_TENSOR) return false;
    if (!number_dtype) number_dtype = is_real ? DTYPE_FLOAT32 : is_bool ? DTYPE_BOOL : DTYPE_INT64;
    if (is_real && !dtypes[number_dtype].is_float) return false;
    Node *node = is_number ? number_node(&reader->importer, value, number_dtype) : value->node;
    if (reader->importer.region) node = import_enter(&reader->importer, node);
    APPEND(reader->context, call->inputs, call->input_count, node);
    return node;
}

static bool take_tensor(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    (void)argument;
    return add_input(reader, call, value,
                     call->input_count && call->inputs[0] ? call->inputs[0]->type.dtype : DTYPE_NONE);
}

static bool take_scalar(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    (void)argument;
    return add_input(reader, call, value, value->dtype);
}

static bool take_tensors(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    if (value->kind != VALUE_TUPLE) return take_scalar(reader, call, value, argument);
    for (int i = 0; i < value->count; i++)
        if (!take_scalar(reader, call, value->fields[i], argument)) return false;
    return value->count > 0;
}

static bool take_integers(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    (void)call;
    int count = value->kind == VALUE_TUPLE ? value->count : 1;
    Literal *items = NEW_ARRAY(reader->context, Literal, count);
    for (int i = 0; i < count; i++) {
        const Value *item = value->kind == VALUE_TUPLE ? value->fields[i] : value;
        if (!value_is(item, LITERAL_INTEGER)) return false;
        items[i] = item->literal;
    }
    argument->literal = (Literal){LITERAL_LIST, count, .items = items};
    return true;
}

static bool take_sizes(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    (void)call;
    int64_t count = value->kind == VALUE_TENSOR  ? type_elements(&value->node->type)
                    : value->kind == VALUE_TUPLE ? value->count
                                                 : 1;
    if (count > MAX_SOURCE_RANK) return false;
    Extent *sizes = NEW_ARRAY(reader->context, Extent, count + 1);
    argument->sizes =
        (Sizes){value->kind == VALUE_TENSOR ? node_symbols(reader->context, value->node) : sizes, (int)count};
    for (int i = 0; value->kind != VALUE_TENSOR && i < count; i++)
        if (!value_as_size(value->kind == VALUE_TUPLE ? value->fields[i] : value, &sizes[i])) return false;
    return argument->sizes.items;
}

static bool take_dtype(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    (void)reader, (void)call, (void)argument;
    return value_is(value, LITERAL_STRING) && dtype_named(value->literal.string);
}

static bool take_anything(Reader *reader, RelaxCall *call, const Value *value, Argument *argument) {
    (void)reader, (void)call, (void)value;
    argument->literal = LITERAL(NONE);
    return true;
}

/* A kind that has no function takes a literal of either of two kinds. */
static const struct {
    const char *annotation, *wanted;
    Take take;
    LiteralKind literals[2];
} kinds[] = {
    {"", "a tensor", take_tensor},
    {"scalar", "a tensor or a number", take_scalar},
    {"tensors", "a tuple of tensors", take_tensors},
    {"int", "an integer", .literals = {LITERAL_INTEGER, LITERAL_BOOL}},
    {"bool", "True or False", .literals = {LITERAL_BOOL, LITERAL_INTEGER}},
    {"float", "a number", .literals = {LITERAL_REAL, LITERAL_INTEGER}},
    {"str", "a string", .literals = {LITERAL_STRING, LITERAL_STRING}},
    {"dtype", "the name of a dtype that ampc has", take_dtype},
    {"ints", "integers", take_integers},
    {"sizes", "at most 8 sizes that follow from the inputs' shapes", take_sizes},
    {"any", "anything", take_anything},
};

static bool take_argument(Reader *reader, RelaxCall *call, int index, const Value *value, Span at) {
    const Parameter *parameter = &call->signature->parameters[index];
    Argument *argument = &call->arguments[index];
    int kind = 0;
    while (parameter->type && strcmp(kinds[kind].annotation, parameter->type->name) != 0) kind++;
    bool is_void = kinds[kind].take == take_dtype && value->kind == VALUE_LITERAL &&
                   literal_equal(&value->literal, &LITERAL(STRING("void")));
    bool may_be_none = parameter->fallback && parameter->fallback->kind == SYNTAX_LITERAL &&
                       parameter->fallback->literal.kind == LITERAL_NONE;
    argument->is_none = may_be_none && (is_void || value_is(value, LITERAL_NONE));
    if (argument->is_none && !parameter->type) APPEND(reader->context, call->inputs, call->input_count, NULL);
    if (argument->is_none) return true;
    argument->is_list = value->kind == VALUE_TUPLE;
    if (value->kind == VALUE_LITERAL && kinds[kind].take != take_sizes) argument->literal = value->literal;
    const Diagnostic *before = reader->context->last_diagnostic;
    if (kinds[kind].take ? kinds[kind].take(reader, call, value, argument)
                         : value_is(value, kinds[kind].literals[0]) || value_is(value, kinds[kind].literals[1]))
        return true;
    for (int i = value->count - 1; i >= 0; i--)
        if (value->fields[i]->kind == VALUE_UNKNOWN || value->fields[i]->kind == VALUE_LENGTH) {
            value = value->fields[i];
            break;
        }
    return reader->context->last_diagnostic == before &&
           relax_error(reader, at, "%s wants %s as '%s', but has %s", call->name, kinds[kind].wanted, parameter->name,
                       relax_describe(reader->context, value));
}

static int parameter_of(Reader *reader, const RelaxCall *call, const Syntax *argument, int position) {
    const Function *signature = call->signature;
    Suggestion suggestion = {.wrong = argument->keyword};
    for (int i = 0; i < signature->parameter_count; i++) {
        if (argument->keyword ? strcmp(argument->keyword, signature->parameters[i].name) == 0 : i == position) return i;
        if (argument->keyword) suggestion_offer(&suggestion, signature->parameters[i].name);
    }
    if (!argument->keyword)
        relax_error(reader, argument->span, "%s takes at most %d argument%s", call->name, signature->parameter_count,
                    signature->parameter_count == 1 ? "" : "s");
    else
        relax_error(reader, argument->span, "%s has no argument '%s'%s", call->name, argument->keyword,
                    suggestion.best ? arena_format(reader->context, "; did you mean '%s'?", suggestion.best) : "");
    return -1;
}

static bool take_arguments(Reader *reader, RelaxCall *call, const Syntax *syntax, const Value *const *values) {
    int count = call->signature->parameter_count, *given = NEW_ARRAY(reader->context, int, count); /* a position + 1 */
    for (int i = 0; i < syntax->count; i++) {
        int index = parameter_of(reader, call, syntax->items[i], i);
        if (index < 0) return false;
        if (given[index])
            return relax_error(reader, syntax->items[i]->span, "'%s' is given twice",
                               call->signature->parameters[index].name);
        given[index] = i + 1;
    }
    call->arguments = NEW_ARRAY(reader->context, Argument, count);
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &call->signature->parameters[i];
        if (!given[i] && !parameter->fallback)
            return relax_error(reader, syntax->span, "%s needs '%s'", call->name, parameter->name);
        const Value *value = given[i] ? values[given[i] - 1] : relax_evaluate(reader, NULL, parameter->fallback);
        reader->importer.origin.span = syntax->span;
        if (!value ||
            !take_argument(reader, call, i, value, given[i] ? syntax->items[given[i] - 1]->span : syntax->span))
            return false;
    }
    return true;
}

static const Known *find_operator(Reader *reader, const char *name) {
    NameEntry *entry = name_table_enter(&reader->signatures, name, strlen(name));
    const RelaxOperator *row = NULL;
    for (int i = 0; !entry->value && (row = relax_operator_at(i)); i++)
        if (strcmp(row->name, name + strlen("R.")) == 0) break;
    if (!entry->value)
        entry->value = arena_copy(reader->context,
                                  &(Known){row, row ? relax_parse_signature(reader->context, row->signature) : NULL},
                                  sizeof(Known));
    return entry->value;
}

static Node *build(Importer *importer, RelaxCall *call) {
    for (int i = 0; call->row->needs_sizes && i < call->input_count; i++)
        if (call->inputs[i] && call->inputs[i]->extents)
            return import_refuse_lengths(importer, call->name, "of a tensor with");
    return call->row->build(importer, call);
}

static bool holds_missing(const Value *value) {
    for (int i = 0; i < value->count; i++)
        if (value->fields[i]->kind == VALUE_MISSING) return true;
    return value->kind == VALUE_MISSING;
}

/* What is not supported is only recorded. It is an error if an output needs it, and one message then lists all. */
const Value *relax_call_operator(Reader *reader, const char *name, const Syntax *syntax,
                                 const Value *const *arguments) {
    static const Value missing = {VALUE_MISSING};
    Importer *importer = &reader->importer;
    const Known *known = find_operator(reader, name);
    if (!importer->origin.id) importer->origin.id = name;
    if (!known->row) {
        import_unsupported(importer, "operator %s", name);
        return &missing;
    }
    for (int i = 0; i < syntax->count; i++) {
        if (!relax_charge(reader, arguments[i]->count, syntax->span)) return NULL;
        if (holds_missing(arguments[i])) return &missing;
    }
    RelaxCall call = {known->row, name, known->signature};
    if (!take_arguments(reader, &call, syntax, arguments)) return NULL;
    const Diagnostic *before = reader->context->last_diagnostic;
    Node *node = build(importer, &call);
    if (call.shape.items) return relax_shape(reader, call.shape, syntax->span);
    if (!node) return reader->context->last_diagnostic == before ? &missing : NULL;
    if (!call.field_count) return relax_tensor(reader, node);
    const Value **fields = NEW_ARRAY(reader->context, const Value *, call.field_count);
    for (int i = 0; i < call.field_count; i++) fields[i] = relax_tensor(reader, call.fields[i]);
    return relax_tuple(reader, fields, call.field_count, syntax->span);
}
