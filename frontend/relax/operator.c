/* operator.c - the list of Relax's operators, and what their functions share. */
#include "frontend/relax/operator.h"

#include "ir/operator.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static const RelaxOperator *const families[] = {relax_elementwise, relax_layers, relax_reductions, relax_shapes,
                                                relax_indexing};

const RelaxOperator *relax_operator_at(int index) {
    for (int i = 0; i < COUNT(families); i++)
        for (const RelaxOperator *row = families[i]; row->name; row++)
            if (index-- == 0) return row;
    return NULL;
}

static const Argument *argument_named(const RelaxCall *call, const char *name) {
    for (int i = 0; i < call->signature->parameter_count; i++)
        if (strcmp(call->signature->parameters[i].name, name) == 0) return &call->arguments[i];
    return NULL;
}

static const Argument *argument(const RelaxCall *call, const char *name) {
    const Argument *found = argument_named(call, name);
    assert(found);
    return found;
}

bool relax_is_none(const RelaxCall *call, const char *name) {
    return argument(call, name)->is_none;
}

bool relax_is_list(const RelaxCall *call, const char *name) {
    return argument(call, name)->is_list;
}

Literal relax_literal(const RelaxCall *call, const char *name) {
    return argument(call, name)->literal;
}

int64_t relax_integer(const RelaxCall *call, const char *name) {
    return relax_is_none(call, name) ? 0 : relax_literal(call, name).integer;
}

double relax_real(const RelaxCall *call, const char *name) {
    Literal value = relax_literal(call, name);
    return value.kind == LITERAL_REAL ? value.real : (double)relax_integer(call, name);
}

bool relax_string_is(const RelaxCall *call, const char *name, const char *text) {
    return literal_equal(&argument(call, name)->literal, &LITERAL(STRING(text)));
}

Dtype relax_dtype(const RelaxCall *call, const char *name, Dtype if_none) {
    return relax_is_none(call, name) ? if_none : dtype_named(relax_literal(call, name).string);
}

Sizes relax_sizes(const RelaxCall *call, const char *name) {
    return argument(call, name)->sizes;
}

bool relax_axis(Importer *importer, int64_t given, int rank, int *axis) {
    *axis = (int)(given < 0 ? given + rank : given);
    return (given >= -rank && given < rank) ||
           import_error(importer, "a tensor of rank %d has no axis %" PRId64, rank, given);
}

bool relax_axis_bits(Importer *importer, Literal given, int rank, unsigned *bits) {
    *bits = 0;
    for (int i = 0, axis; i < given.count; i++) {
        if (!relax_axis(importer, given.items[i].integer, rank, &axis)) return false;
        if (*bits >> axis & 1) return import_error(importer, "axis %d is named twice", axis);
        *bits |= 1U << axis;
    }
    return true;
}

bool relax_fixed_sizes(Importer *importer, const RelaxCall *call, const char *name, Literal *list) {
    Sizes sizes = relax_sizes(call, name);
    int64_t numbers[MAX_SOURCE_RANK] = {0};
    for (int i = 0; i < sizes.count; i++) {
        if (!extent_is_fixed(&sizes.items[i]))
            return import_refuse_lengths(importer, call->name,
                                         arena_format(importer->context, "whose '%s' holds", name));
        numbers[i] = sizes.items[i].constant;
    }
    *list = literal_integers(importer->context, numbers, sizes.count);
    return true;
}

Node *relax_add_field(Importer *importer, RelaxCall *call, Node *field) {
    if (field) APPEND(importer->context, call->fields, call->field_count, field);
    return field;
}

Node *relax_forward(Importer *importer, RelaxCall *call, const Attribute *changed) {
    const Operator *op = operator_named(call->row->op ? call->row->op : call->row->name);
    Attribute *attributes = NULL;
    int count = 0;
    for (int slot = 0; slot < attribute_count(op->attributes); slot++) {
        const char *name = op->attributes[slot].name;
        const Argument *given = argument_named(call, name);
        Literal value = given ? given->literal : LITERAL(NONE);
        for (const Attribute *change = changed; change && change->name; change++)
            if (strcmp(change->name, name) == 0) value = change->value;
        if (value.kind != LITERAL_NONE) APPEND(importer->context, attributes, count, (Attribute){name, value});
    }
    Call own = {op, call->inputs, call->input_count, attributes, count, .origin = importer->origin};
    Node *first = graph_call(importer->context, importer->graph, &own);
    for (int fields = first && op->field_count ? op->field_count(first) : 0; own.field < fields; own.field++)
        if (!relax_add_field(importer, call, own.field ? graph_call(importer->context, importer->graph, &own) : first))
            return NULL;
    return first;
}

Node *relax_same(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, NULL);
}
