/* evaluate.c - the value of an expression. */
#include "frontend/relax/reader.h"

#include <stdlib.h>
#include <string.h>

/* These only tell TVM's parser what kind of thing their argument is. */
static const char *const wrappers[] = {"R.prim_value", "R.shape", "R.str", "R.dtype", "T.index_map"};

/* TVM prints none of these between tensors, but reads them. */
static const struct {
    const char *symbol, *op;
} infix_operators[] = {{"+", "R.add"},         {"-", "R.subtract"},      {"*", "R.multiply"},
                       {"/", "R.divide"},      {"//", "R.floor_divide"}, {"<", "R.less"},
                       {"<=", "R.less_equal"}, {">", "R.greater"},       {">=", "R.greater_equal"}};

static const Value *find_name(Reader *reader, Scope *scope, const Syntax *syntax) {
    const Value *value = relax_lookup(scope, syntax->name);
    const char *dot = strchr(syntax->name, '.');
    if (!value && dot) {
        const Value *owner =
            relax_lookup(scope, arena_string(reader->context, syntax->name, (size_t)(dot - syntax->name)));
        if (owner && owner->kind == VALUE_MODULE) value = relax_lookup(reader->functions, dot + 1);
    }
    return value;
}

static const Value *evaluate_name(Reader *reader, Scope *scope, const Syntax *syntax) {
    const Value *value = find_name(reader, scope, syntax);
    return value ? value : relax_error(reader, syntax->span, "'%s' is not defined", syntax->name);
}

static const Value **evaluate_items(Reader *reader, Scope *scope, const Syntax *syntax) {
    const Value **values = NEW_ARRAY(reader->context, const Value *, syntax->count + 1);
    for (int i = 0; i < syntax->count; i++)
        if (!(values[i] = relax_evaluate(reader, scope, syntax->items[i]))) return NULL;
    return values;
}

/* The one use of a lambda is as a layout's index map. Its value is the order of the axes, or None for any other map. */
static const Value *evaluate_lambda(Reader *reader, const Syntax *lambda) {
    int rank = lambda->count - 1;
    const Syntax *result = lambda->items[rank];
    Extent axes[MAX_SOURCE_RANK] = {0};
    int found = 0;
    for (int i = 0; result->kind == SYNTAX_TUPLE && result->count == rank && rank <= MAX_SOURCE_RANK && i < rank; i++) {
        for (int axis = 0; result->items[i]->kind == SYNTAX_NAME && axis < rank; axis++) {
            reader->work += relax_text_work(result->items[i]->name);
            if (lambda->items[axis]->kind != SYNTAX_NAME ||
                strcmp(lambda->items[axis]->name, result->items[i]->name) != 0)
                continue;
            axes[i].constant = axis;
            found++;
        }
    }
    return found == rank ? relax_shape(reader, (Sizes){axes, rank}, lambda->span)
                         : relax_value(reader, (Value){VALUE_LITERAL});
}

static const Value *evaluate_index(Reader *reader, const Syntax *call, const Value *tuple, const Value *index) {
    if (tuple->kind != VALUE_TUPLE)
        return relax_error(reader, call->span, "only a tuple has fields, and this is %s",
                           relax_describe(reader->context, tuple));
    if (!value_is(index, LITERAL_INTEGER) || index->literal.integer < 0 || index->literal.integer >= tuple->count)
        return relax_error(reader, call->items[1]->span, "a tuple of %d has no such field", tuple->count);
    return tuple->fields[index->literal.integer];
}

/* T.int64(), TypeVar("n") or T.SizeVar("n", "int64"). */
static bool declares_size(const Syntax *call) {
    if (syntax_calls(call, "TypeVar") || syntax_calls(call, "T.SizeVar") || syntax_calls(call, "T.Var")) return true;
    return strncmp(call->name, "T.", 2) == 0 && dtype_named(call->name + 2) &&
           (!call->count || call->items[0]->keyword);
}

/* T.int64(3), T.float32("inf") or T.Cast("int64", n). */
static const Value *typed_number(Reader *reader, Dtype dtype, const Value *number) {
    if (!number || (number->kind != VALUE_LITERAL && (number->kind != VALUE_LENGTH || dtypes[dtype].is_float)))
        return relax_value(reader, (Value){VALUE_UNKNOWN});
    Value typed = *number;
    typed.dtype = dtype;
    char *end = NULL;
    double real = value_is(number, LITERAL_STRING) ? strtod(number->literal.string, &end) : 0;
    if (end && end > number->literal.string && !*end) typed.literal = LITERAL(REAL(real));
    if (value_is(number, LITERAL_INTEGER) && dtypes[dtype].is_float)
        typed.literal = LITERAL(REAL((double)number->literal.integer));
    if (value_is(&typed, LITERAL_REAL) && !dtypes[dtype].is_float) typed = (Value){VALUE_UNKNOWN};
    return relax_value(reader, typed);
}

static const Value *evaluate_match_cast(Reader *reader, Scope *scope, const Syntax *call) {
    if (call->count != 2) return relax_error(reader, call->span, "R.match_cast takes a value and a type");
    const Value *value = relax_evaluate(reader, scope, call->items[0]);
    return value && relax_match(reader, scope, call->items[1], value) ? value : NULL;
}

/* An in-place call acts even if nothing uses its result, so these cannot wait to see whether an output needs them. */
static bool is_lowered_call(const char *name) {
    return strncmp(name, "R.call_", strlen("R.call_")) == 0 || strncmp(name, "R.vm.", strlen("R.vm.")) == 0;
}

static const Value *refuse_lowered(Reader *reader, const Syntax *call) {
    Context *context = reader->context;
    const Syntax *callee = call->count && is_lowered_call(call->name) ? call->items[0] : call;
    diagnose_error(context, call->span, "this calls '%s', which is not Relax but a T.prim_func or an external function",
                   callee->literal.kind == LITERAL_STRING ? callee->literal.string
                   : callee->name                         ? callee->name
                                                          : "?");
    diagnose_note(context, NOWHERE,
                  "print the module before LegalizeOps, FuseOps or tvm.compile lowers it; if TVM's "
                  "importer wrote the call, give ampc the model as ONNX instead");
    return NULL;
}

static const Value *call_lowered(Reader *reader, Scope *scope, const Syntax *call) {
    bool is_plain = syntax_calls(call, "R.call_tir") && call->count >= 2 && call->items[0]->kind == SYNTAX_NAME &&
                    call->items[1]->kind == SYNTAX_TUPLE;
    if (is_plain) reader->work += relax_text_work(call->items[0]->name);
    const Value *callee = is_plain ? find_name(reader, scope, call->items[0]) : NULL;
    if (!callee || callee->kind != VALUE_FUNCTION || !callee->function->same_operator)
        return refuse_lowered(reader, call);
    const Value **arguments = evaluate_items(reader, scope, call->items[1]);
    return arguments ? relax_call_operator(reader, callee->function->same_operator, call->items[1], arguments) : NULL;
}

static const Value *call_function(Reader *reader, Scope *scope, const Syntax *call, const Value *const *arguments) {
    const Value *callee = evaluate_name(reader, scope, call);
    if (!callee) return NULL;
    if (callee->kind != VALUE_FUNCTION)
        return relax_error(reader, call->span, "'%s' is %s, which cannot be called", call->name,
                           relax_describe(reader->context, callee));
    if (callee->function->is_lowered) return refuse_lowered(reader, call);
    for (int i = 0; i < call->count; i++)
        if (call->items[i]->keyword)
            return relax_error(reader, call->items[i]->span, "a function of the module takes no keywords");
    return relax_call_function(reader, callee, arguments, call->count, call->span);
}

static const char *tensor_operator(const Syntax *call, const Value *const *arguments) {
    bool has_tensor = false;
    for (int i = 0; i < call->count; i++) has_tensor |= arguments[i]->kind == VALUE_TENSOR;
    for (int i = 0; has_tensor && i < COUNT(infix_operators); i++)
        if (syntax_calls(call, infix_operators[i].symbol))
            return call->count == 1 ? "R.negative" : infix_operators[i].op;
    return NULL;
}

static const Value *apply(Reader *reader, Scope *scope, const Syntax *call, const Value **arguments) {
    const char *name = call->name, *op = tensor_operator(call, arguments);
    bool is_relax = strncmp(name, "R.", 2) == 0, is_tir = strncmp(name, "T.", 2) == 0;
    for (int i = 0; call->count == 1 && i < COUNT(wrappers); i++)
        if (syntax_calls(call, wrappers[i])) return arguments[0];
    if (syntax_calls(call, "R.tuple")) return relax_tuple(reader, arguments, call->count, call->span);
    if (syntax_calls(call, "R.const")) return relax_constant(reader, call, arguments);
    if (is_relax || op) return relax_call_operator(reader, op ? op : name, call, arguments);
    bool is_builtin = is_tir || syntax_calls(call, "[]") || syntax_calls(call, "/") || relax_is_arithmetic(name);
    if (!is_builtin) return call_function(reader, scope, call, arguments);

    for (int i = 0; i < call->count; i++)
        if (arguments[i]->kind == VALUE_MISSING) return arguments[i];
    if (syntax_calls(call, "[]")) return evaluate_index(reader, call, arguments[0], arguments[1]);
    if (relax_is_arithmetic(name)) return relax_arithmetic(reader, call, arguments);
    if (syntax_calls(call, "T.Cast") && call->count == 2 && value_is(arguments[0], LITERAL_STRING))
        return typed_number(reader, dtype_named(arguments[0]->literal.string), arguments[1]);
    Dtype dtype = is_tir ? dtype_named(name + 2) : DTYPE_NONE;
    return typed_number(reader, dtype, dtype ? arguments[0] : NULL);
}

static const Value *evaluate_call(Reader *reader, Scope *scope, const Syntax *call) {
    if (syntax_is_metadata(call)) return relax_metadata_constant(reader, call);
    if (syntax_calls(call, "R.match_cast")) return evaluate_match_cast(reader, scope, call);
    if (declares_size(call)) return relax_value(reader, (Value){VALUE_UNKNOWN, .declares = true});
    if (is_lowered_call(call->name)) return call_lowered(reader, scope, call);
    const Value **arguments = evaluate_items(reader, scope, call);
    reader->importer.origin.span = call->span;
    return arguments ? apply(reader, scope, call, arguments) : NULL;
}

static const Value *evaluate(Reader *reader, Scope *scope, const Syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_NAME: return evaluate_name(reader, scope, syntax);
    case SYNTAX_LITERAL: return relax_value(reader, (Value){VALUE_LITERAL, .literal = syntax->literal});
    case SYNTAX_CALL: return evaluate_call(reader, scope, syntax);
    case SYNTAX_LAMBDA: return evaluate_lambda(reader, syntax);
    case SYNTAX_DICTIONARY: return relax_error(reader, syntax->span, "a dictionary has no use here");
    default: {
        const Value **fields = evaluate_items(reader, scope, syntax);
        return fields ? relax_tuple(reader, fields, syntax->count, syntax->span) : NULL;
    }
    }
}

const Value *relax_evaluate(Reader *reader, Scope *scope, const Syntax *syntax) {
    const char *text = syntax->literal.kind == LITERAL_STRING ? syntax->literal.string : syntax->name;
    bool may = relax_enter(reader, syntax->span) && relax_charge(reader, 1 + relax_text_work(text), syntax->span);
    const Value *value = may ? evaluate(reader, scope, syntax) : NULL;
    reader->depth--;
    return value;
}
