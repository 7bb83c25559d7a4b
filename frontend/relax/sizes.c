/* sizes.c - arithmetic on the numbers in shapes and attributes.
 * A size may hold run-time lengths. A result that is not the same sum of them for all their values is unknown, which is
 * an error only if an operator needs it: TVM's types have many such sizes that nothing else uses. */
#include "frontend/relax/reader.h"

#include <string.h>

/* Returns false if the result is unknown. The operands are either all fixed or all small. */
typedef bool (*Rule)(const Extent *operands, Extent *result);

static bool are_fixed(const Extent *operands) {
    return extent_is_fixed(&operands[0]) && extent_is_fixed(&operands[1]);
}

static bool add(const Extent *x, Extent *result) {
    if (are_fixed(x)) return !__builtin_add_overflow(x[0].constant, x[1].constant, &result->constant);
    *result = extent_sum(x[0], x[1], 1);
    return true;
}

static bool subtract(const Extent *x, Extent *result) {
    if (are_fixed(x)) return !__builtin_sub_overflow(x[0].constant, x[1].constant, &result->constant);
    *result = extent_sum(x[0], x[1], -1);
    return true;
}

static bool multiply(const Extent *x, Extent *result) {
    if (are_fixed(x)) return !__builtin_mul_overflow(x[0].constant, x[1].constant, &result->constant);
    int number = extent_is_fixed(&x[1]);
    *result = extent_sum((Extent){0}, x[!number], x[number].constant);
    return extent_is_fixed(&x[number]);
}

static bool divide(const Extent *x, Extent *result) {
    *result = x[0];
    return extent_is_fixed(&x[1]) && x[1].constant > 0 && extent_divide_down(result, x[1].constant);
}

static bool modulo(const Extent *x, Extent *result) {
    if (!divide(x, result)) return false;
    int64_t rest = x[0].constant % x[1].constant;
    *result =
        are_fixed(x) ? (Extent){rest < 0 ? rest + x[1].constant : rest} : extent_sum(x[0], *result, -x[1].constant);
    return true;
}

/* Whether a <= b whatever the lengths are. */
static bool never_exceeds(const Extent *a, const Extent *b) {
    if (extent_is_fixed(a) || extent_is_fixed(b)) return extent_most(a) <= extent_least(b);
    Extent room = extent_sum(*b, *a, -1);
    return extent_least(&room) >= 0;
}

static bool least(const Extent *x, Extent *result) {
    *result = x[!never_exceeds(&x[0], &x[1])];
    return never_exceeds(&x[0], &x[1]) || never_exceeds(&x[1], &x[0]);
}

static bool most(const Extent *x, Extent *result) {
    *result = x[never_exceeds(&x[0], &x[1])];
    return never_exceeds(&x[0], &x[1]) || never_exceeds(&x[1], &x[0]);
}

static bool at_most(const Extent *x, Extent *result) {
    Extent excess = {0};
    result->constant = never_exceeds(&x[0], &x[1]);
    if (result->constant || are_fixed(x)) return true;
    return subtract(x, &excess) && extent_least(&excess) > 0;
}

static bool at_least(const Extent *x, Extent *result) {
    return at_most((Extent[]){x[1], x[0]}, result);
}

static bool equal(const Extent *x, Extent *result) {
    Extent below = {0}, above = {0};
    bool knows_below = at_most(x, &below), knows_above = at_least(x, &above);
    result->constant = below.constant && above.constant;
    return result->constant || (knows_below && !below.constant) || (knows_above && !above.constant);
}

static bool choose(const Extent *x, Extent *result) {
    *result = x[x[0].constant ? 1 : 2];
    return extent_is_fixed(&x[0]);
}

static const struct {
    const char *name;
    Rule rule;
    int arity;
    bool negates;
    bool takes_any_size; /* such as the largest int64, which stands for the end of an axis */
} rules[] = {
    {"+", add, 2},
    {"-", subtract, 2},
    {"*", multiply, 2},
    {"//", divide, 2},
    {"%", modulo, 2},
    {"T.floordiv", divide, 2},
    {"T.floormod", modulo, 2},
    {"T.min", least, 2, .takes_any_size = true},
    {"T.max", most, 2, .takes_any_size = true},
    {"and", least, 2},
    {"or", most, 2},
    {"<=", at_most, 2},
    {">=", at_least, 2},
    {"==", equal, 2},
    {">", at_most, 2, .negates = true},
    {"<", at_least, 2, .negates = true},
    {"!=", equal, 2, .negates = true},
    {"T.Select", choose, 3, .takes_any_size = true},
    {"T.if_then_else", choose, 3, .takes_any_size = true},
};

static int rule_named(const char *name) {
    int row = 0;
    while (row < COUNT(rules) && strcmp(rules[row].name, name) != 0) row++;
    return row;
}

bool relax_is_arithmetic(const char *name) {
    return rule_named(name) < COUNT(rules);
}

static const Value *negate(Reader *reader, const Value *x) {
    Extent operands[2] = {0}, result = {0};
    /* The digits of the least int64, which ends a slice that runs backwards, are too large for an integer. */
    if (value_is(x, LITERAL_REAL) && !x->dtype && x->literal.real == 0x1p63)
        return relax_size(reader, (Extent){INT64_MIN});
    if (value_is(x, LITERAL_REAL))
        return relax_value(reader, (Value){VALUE_LITERAL, x->dtype, .literal = REAL(-x->literal.real)});
    bool is_known = value_as_size(x, &operands[1]) && subtract(operands, &result);
    return is_known ? relax_size(reader, result) : relax_value(reader, (Value){VALUE_UNKNOWN});
}

const Value *relax_arithmetic(Reader *reader, const Syntax *call, const Value *const *operands) {
    if (syntax_calls(call, "-") && call->count == 1) return negate(reader, operands[0]);
    int row = rule_named(call->name);
    if (call->count != rules[row].arity)
        return relax_error(reader, call->span, "%s takes %d arguments", call->name, rules[row].arity);
    Extent sizes[3], result = {0};
    bool is_known = true, all_fixed = true, all_small = true;
    for (int i = 0; i < call->count; i++) {
        is_known &= value_as_size(operands[i], &sizes[i]);
        all_fixed &= extent_is_fixed(&sizes[i]);
        all_small &= extent_is_small(&sizes[i]);
    }
    if (!is_known || !(all_fixed || all_small || rules[row].takes_any_size) || !rules[row].rule(sizes, &result) ||
        !(extent_is_fixed(&result) || extent_is_small(&result)))
        return relax_value(reader, (Value){VALUE_UNKNOWN});
    return relax_size(reader, rules[row].negates ? (Extent){!result.constant} : result);
}
