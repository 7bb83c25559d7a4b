/* types.c - check values against the types that the text gives them.
 * ampc works every type out for itself, so a difference shows either an edit that broke the text, or a call whose
 * meaning is not the same here as in TVM. A type is also what gives a symbolic size its value. */
#include "frontend/relax/reader.h"

#include <string.h>

bool syntax_is_type(const Syntax *syntax, const char *name) {
    return syntax->name && strcmp(syntax->name, name) == 0;
}

bool relax_tensor_type(Reader *reader, const Syntax *syntax, TensorType *tensor) {
    const Syntax *shape = syntax_argument(syntax, 0, "shape"), *dtype = syntax_argument(syntax, 1, "dtype"),
                 *rank = syntax_argument(syntax, 3, "ndim");
    if (shape && shape->kind == SYNTAX_LITERAL) {
        if (!dtype) dtype = shape;
        shape = NULL;
    }
    *tensor = (TensorType){{.rank = UNKNOWN_EXTENT}, shape};
    int64_t axes = shape && shape->kind == SYNTAX_TUPLE            ? shape->count
                   : rank && rank->literal.kind == LITERAL_INTEGER ? rank->literal.integer
                                                                   : UNKNOWN_EXTENT;
    if (axes > MAX_SOURCE_RANK)
        return relax_error(reader, syntax->span, "a tensor may have at most %d axes", MAX_SOURCE_RANK);
    tensor->type.rank = (int)axes;
    for (int axis = 0; axis < axes; axis++) tensor->type.shape[axis] = UNKNOWN_EXTENT;
    const char *name = dtype && dtype->literal.kind == LITERAL_STRING ? dtype->literal.string : "";
    tensor->type.dtype = dtype_named(name);
    return tensor->type.dtype || !*name || strcmp(name, "void") == 0 ||
           relax_error(reader, dtype->span, "ampc has no dtype '%s'", name);
}

/* Before TVM 0.26, a function's own types have their symbolic sizes in quotes. */
static const Syntax *unquoted(Reader *reader, const Syntax *dimension) {
    if (dimension->literal.kind != LITERAL_STRING) return dimension;
    bool may = relax_charge(reader, (int64_t)strlen(dimension->literal.string), dimension->span);
    return may ? relax_parse_quoted(reader->context, dimension) : NULL;
}

/* A symbolic size needs no declaration before its first use. */
static bool declare_symbols(Reader *reader, Scope *scope, const Syntax *size) {
    if (size->kind == SYNTAX_NAME && !relax_lookup(scope, size->name))
        relax_define(scope, size->name, relax_value(reader, (Value){VALUE_UNKNOWN}));
    bool may = relax_enter(reader, size->span);
    for (int i = 0; may && i < size->count; i++) may = declare_symbols(reader, scope, size->items[i]);
    reader->depth--;
    return may;
}

const Value *relax_dimension(Reader *reader, Scope *scope, const Syntax *dimension) {
    dimension = unquoted(reader, dimension);
    return dimension && declare_symbols(reader, scope, dimension) ? relax_evaluate(reader, scope, dimension) : NULL;
}

const char *relax_open_symbol(const Scope *scope, const Syntax *dimension) {
    const char *name = dimension->kind == SYNTAX_NAME              ? dimension->name
                       : dimension->literal.kind == LITERAL_STRING ? dimension->literal.string
                                                                   : NULL;
    if (!name) return NULL;
    const Value *value = relax_lookup(scope, name);
    if (strpbrk(name, " +-*/%(") || strspn(name, "0123456789") == strlen(name)) return NULL;
    return !value || value->kind == VALUE_UNKNOWN ? name : NULL;
}

static bool refuse(Reader *reader, const Syntax *type, const Value *value) {
    return relax_error(reader, type->span, "this does not fit the value, which is %s",
                       relax_describe(reader->context, value));
}

static bool match_size(Reader *reader, Scope *scope, const Syntax *dimension, Extent size, const Value *whole) {
    const char *symbol = relax_open_symbol(scope, dimension);
    if (symbol) relax_define(scope, symbol, relax_size(reader, size));
    const Value *stated = relax_dimension(reader, scope, dimension);
    Extent wanted;
    if (!stated || !value_as_size(stated, &wanted) || extent_equal(&wanted, &size) ||
        (extent_is_fixed(&wanted) && wanted.constant == -1))
        return stated;
    return relax_error(reader, dimension->span, "this size is %s, but the value is %s",
                       extent_text(reader->context, &wanted), relax_describe(reader->context, whole));
}

static bool match_tensor(Reader *reader, Scope *scope, const Syntax *syntax, const Value *value) {
    TensorType stated;
    if (!relax_tensor_type(reader, syntax, &stated)) return false;
    if (value->kind != VALUE_TENSOR || !shape_admits(&stated.type, &value->node->type) ||
        (stated.type.dtype && stated.type.dtype != value->node->type.dtype))
        return refuse(reader, syntax, value);
    for (int axis = 0; stated.shape && stated.shape->kind == SYNTAX_TUPLE && axis < stated.type.rank; axis++)
        if (!match_size(reader, scope, stated.shape->items[axis], import_size_of(value->node, axis), value))
            return false;
    return true;
}

static bool match_shape(Reader *reader, Scope *scope, const Syntax *syntax, const Value *value) {
    const Syntax *sizes = syntax_argument(syntax, 0, "values");
    if (!sizes || sizes->kind != SYNTAX_TUPLE) return true;
    if (value->kind != VALUE_TUPLE || value->count != sizes->count) return refuse(reader, syntax, value);
    Extent size;
    for (int i = 0; i < sizes->count; i++)
        if (value_as_size(value->fields[i], &size) &&
            !match_size(reader, scope, sizes->items[i], size, value->fields[i]))
            return false;
    return true;
}

/* An unsupported operator leaves the sizes that its type would have settled missing too. */
static void spread_missing(Scope *scope, const Syntax *type, const Value *missing) {
    const Syntax *shape = type->count ? type->items[0] : NULL;
    for (int i = 0; shape && shape->kind == SYNTAX_TUPLE && i < shape->count; i++) {
        const char *symbol = relax_open_symbol(scope, shape->items[i]);
        if (symbol) relax_define(scope, symbol, missing);
    }
}

/* Any other type, such as R.Object or R.Callable, fits every value. */
bool relax_match(Reader *reader, Scope *scope, const Syntax *type, const Value *value) {
    if (!type) return true;
    if (!relax_charge(reader, 1 + type->count + (type->count ? type->items[0]->count : 0), type->span)) return false;
    if (value->kind == VALUE_MISSING) {
        spread_missing(scope, type, value);
        return true;
    }
    const Syntax *number = syntax_is_type(type, "R.Prim") ? syntax_argument(type, 1, "value") : NULL;
    Extent size;
    if (number && value_as_size(value, &size)) return match_size(reader, scope, number, size, value);
    if (syntax_is_type(type, "R.Tensor")) return match_tensor(reader, scope, type, value);
    if (syntax_is_type(type, "R.Shape")) return match_shape(reader, scope, type, value);
    if (!syntax_calls(type, "R.Tuple")) return true;
    if (value->kind != VALUE_TUPLE || value->count != type->count) return refuse(reader, type, value);
    for (int i = 0; i < type->count; i++)
        if (!relax_match(reader, scope, type->items[i], value->fields[i])) return false;
    return true;
}
