/* value.c - the interpreter's values and scopes, and the limits on its work. */
#include "frontend/relax/reader.h"

#include "ir/length.h"
#include "support/integer.h"

#include <string.h>

enum { MOST_WORK = 8000000, BYTES_PER_TERM = 16 };

const Value *relax_value(Reader *reader, Value value) {
    return arena_copy(reader->context, &value, sizeof value);
}

const Value *relax_tensor(Reader *reader, Node *node) {
    return node ? relax_value(reader, (Value){VALUE_TENSOR, .node = node}) : NULL;
}

const Value *relax_size(Reader *reader, Extent size) {
    if (extent_is_fixed(&size)) return relax_value(reader, (Value){VALUE_LITERAL, .literal = INTEGER(size.constant)});
    if (!extent_is_small(&size)) return relax_value(reader, (Value){VALUE_UNKNOWN});
    return relax_value(reader, (Value){VALUE_LENGTH, .extent = arena_copy(reader->context, &size, sizeof size)});
}

const Value *relax_tuple(Reader *reader, const Value **fields, int count, Span at) {
    Value tuple = {VALUE_TUPLE, .count = count, .depth = 1, .inner_count = count, .fields = fields};
    for (int i = 0; i < count; i++) {
        if (!fields[i]) return NULL;
        tuple.depth = (int)maximum(tuple.depth, fields[i]->depth + 1);
        tuple.inner_count += fields[i]->inner_count;
    }
    if (tuple.depth > MOST_SCRIPT_NESTING)
        return relax_error(reader, at, "tuples nest deeper than the limit of %d", MOST_SCRIPT_NESTING);
    return relax_charge(reader, tuple.inner_count, at) ? relax_value(reader, tuple) : NULL;
}

const Value *relax_shape(Reader *reader, Sizes sizes, Span at) {
    const Value **fields = NEW_ARRAY(reader->context, const Value *, sizes.count);
    for (int i = 0; i < sizes.count; i++) fields[i] = relax_size(reader, sizes.items[i]);
    return relax_tuple(reader, fields, sizes.count, at);
}

bool value_is(const Value *value, LiteralKind kind) {
    return value->kind == VALUE_LITERAL && value->literal.kind == kind;
}

bool value_as_size(const Value *value, Extent *size) {
    bool is_integer = value_is(value, LITERAL_INTEGER);
    *size = value->kind == VALUE_LENGTH ? *value->extent : (Extent){is_integer ? value->literal.integer : 0};
    return is_integer || value->kind == VALUE_LENGTH;
}

const char *relax_describe(Context *context, const Value *value) {
    switch (value->kind) {
    case VALUE_TENSOR: {
        Type type = node_type(value->node);
        return arena_format(context, "a %s tensor of shape %s", dtypes[type.dtype].name,
                            extents_text(context, &type, false));
    }
    case VALUE_LITERAL: return literal_text(context, &value->literal);
    case VALUE_LENGTH: return arena_format(context, "the run-time length %s", extent_text(context, value->extent));
    case VALUE_UNKNOWN: return "a size that is neither a number nor a sum of run-time lengths";
    case VALUE_TUPLE: return arena_format(context, "a tuple of %d", value->count);
    case VALUE_FUNCTION: return "a function";
    case VALUE_MODULE: return "the module";
    default: return "the result of an unsupported operator";
    }
}

const Value *relax_error(Reader *reader, Span at, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnose_error(reader->context, at, "%s", arena_format_list(reader->context, format, arguments));
    va_end(arguments);
    return NULL;
}

int64_t relax_text_work(const char *text) {
    return text ? (int64_t)strlen(text) / BYTES_PER_TERM : 0;
}

bool relax_charge(Reader *reader, int64_t work, Span at) {
    reader->work += work;
    return reader->work <= MOST_WORK ||
           relax_error(reader, at, "the model is over the limit of %d terms, with calls inlined", MOST_WORK);
}

bool relax_enter(Reader *reader, Span at) {
    return ++reader->depth <= MOST_SCRIPT_NESTING ||
           relax_error(reader, at, "expressions and calls nest deeper than the limit of %d", MOST_SCRIPT_NESTING);
}

Scope *relax_scope(Reader *reader, Scope *outer) {
    return arena_copy(reader->context, &(Scope){{reader->context}, outer, &reader->work}, sizeof(Scope));
}

const Value *relax_lookup(const Scope *scope, const char *name) {
    for (; scope; scope = scope->outer) {
        *scope->work += relax_text_work(name);
        const NameEntry *entry = name_table_find(&scope->names, name, strlen(name));
        if (entry) return entry->value;
    }
    return NULL;
}

void relax_define(Scope *scope, const char *name, const Value *value) {
    *scope->work += relax_text_work(name);
    name_table_enter(&scope->names, name, strlen(name))->value = (void *)value;
}
