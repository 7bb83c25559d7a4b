/* run.c - statements, calls of the module's functions, and `if`, whose arms become regions (see ir/region.h). */
#include "frontend/relax/reader.h"

#include "ir/lower.h"

#include <string.h>

enum { MOST_CALL_NOTES = 3, SCOPE_WORK = 16 };

/* These say how TVM should compile the function. */
static const char *const directives[] = {"R.func_attr", "R.func_name", "R.output", "R.is_pure"};

/* `n = T.int64()` follows the parameter whose type has given n its value. */
static void assign(Scope *scope, const char *name, const Value *value) {
    const NameEntry *known = value->declares ? name_table_find(&scope->names, name, strlen(name)) : NULL;
    relax_define(scope, name, known ? known->value : value);
}

static bool bind(Reader *reader, Scope *scope, const Syntax *target, const Value *value) {
    if (target->kind == SYNTAX_NAME) {
        assign(scope, target->name, value);
        return true;
    }
    bool is_missing = value->kind == VALUE_MISSING;
    if (!is_missing && (value->kind != VALUE_TUPLE || value->count != target->count))
        return relax_error(reader, target->span, "%d names cannot take %s", target->count,
                           relax_describe(reader->context, value));
    for (int i = 0; i < target->count; i++)
        assign(scope, target->items[i]->name, is_missing ? value : value->fields[i]);
    return true;
}

static const Value *run_binding(Reader *reader, Scope *scope, const Statement *binding) {
    for (int i = 0; i < COUNT(directives); i++)
        if (syntax_calls(binding->value, directives[i])) return relax_value(reader, (Value){VALUE_LITERAL});
    reader->importer.origin = (Origin){binding->value->span, binding->target ? binding->target->name : NULL};
    const Value *value = relax_evaluate(reader, scope, binding->value);
    bool fits = value && relax_match(reader, scope, binding->type, value);
    return fits && (!binding->target || bind(reader, scope, binding->target, value)) ? value : NULL;
}

typedef struct {
    Node *end;
    const Value *given; /* the arm's result, with a branch.give for each tensor */
} Arm;

/* Recurses no deeper than tuples nest, as does merge. */
static const Value *give(Reader *reader, const Value *value) {
    Importer *importer = &reader->importer;
    if (value->kind == VALUE_TENSOR)
        return relax_tensor(reader, import_binary(importer, "branch.give", importer->region, value->node));
    if (value->kind != VALUE_TUPLE) return value;
    const Value **fields = NEW_ARRAY(reader->context, const Value *, value->count);
    for (int i = 0; i < value->count; i++)
        if (!(fields[i] = give(reader, value->fields[i]))) return NULL;
    return relax_tuple(reader, fields, value->count, importer->origin.span);
}

static const Value *merge(Reader *reader, const Arm *arms, const Value *yes, const Value *no) {
    Span at = reader->importer.origin.span;
    if (yes->kind == VALUE_MISSING || no->kind == VALUE_MISSING) return yes->kind == VALUE_MISSING ? yes : no;
    if (yes->kind != no->kind || yes->count != no->count || (yes->kind != VALUE_TENSOR && yes->kind != VALUE_TUPLE))
        return relax_error(reader, at, "the arms must give tensors alike, but one gives %s and the other %s",
                           relax_describe(reader->context, yes), relax_describe(reader->context, no));
    if (yes->kind == VALUE_TENSOR)
        return relax_tensor(reader, import_call(&reader->importer, "branch.merge",
                                                OPERANDS(arms[0].end, yes->node, arms[1].end, no->node), NULL));
    const Value **fields = NEW_ARRAY(reader->context, const Value *, yes->count);
    for (int i = 0; i < yes->count; i++)
        if (!(fields[i] = merge(reader, arms, yes->fields[i], no->fields[i]))) return NULL;
    return relax_tuple(reader, fields, yes->count, at);
}

static const Value *run_both_arms(Reader *reader, Scope *scope, const Statement *branch, Node *condition) {
    Importer *importer = &reader->importer;
    Origin origin = importer->origin;
    Arm arms[2];
    for (int i = 0; i < COUNT(arms); i++) {
        Node *opening = import_arm(importer, condition, i == 0);
        const Value *result = opening ? relax_run(reader, relax_scope(reader, scope), &branch->arms[i]) : NULL;
        importer->origin = origin;
        if (!result || !(arms[i].given = give(reader, result)) || !(arms[i].end = import_arm_end(importer)))
            return NULL;
        condition = opening->operands[0];
    }
    return merge(reader, arms, arms[0].given, arms[1].given);
}

/* Of a branch on a constant only one arm is run: the other may well not fit the inputs' shapes. */
static const Value *choose_arms(Reader *reader, Scope *scope, const Statement *branch, const Value *test) {
    if (test->kind == VALUE_MISSING) return test;
    if (value_is(test, LITERAL_BOOL) || value_is(test, LITERAL_INTEGER))
        return relax_run(reader, relax_scope(reader, scope), &branch->arms[!test->literal.integer]);
    if (test->kind != VALUE_TENSOR || test->node->type.dtype != DTYPE_BOOL || type_elements(&test->node->type) != 1)
        return relax_error(reader, branch->value->span, "the condition must be one bool, but is %s",
                           relax_describe(reader->context, test));
    const Tensor *known = evaluate_node(reader->context, test->node);
    if (known) return relax_run(reader, relax_scope(reader, scope), &branch->arms[!tensor_integer(known, 0)]);
    Node *condition = import_reshape(&reader->importer, test->node, 0, NULL);
    return condition ? run_both_arms(reader, scope, branch, condition) : NULL;
}

/* The name that an arm binds last, which is how the `if` hands its result on. */
static const Syntax *result_name(const Block *arm) {
    while (arm->count && arm->statements[arm->count - 1].kind == STATEMENT_IF)
        arm = arm->statements[arm->count - 1].arms;
    const Syntax *target = arm->count ? arm->statements[arm->count - 1].target : NULL;
    return target && target->kind == SYNTAX_NAME ? target : NULL;
}

static const Value *run_if(Reader *reader, Scope *scope, const Statement *branch) {
    const Syntax *target = result_name(&branch->arms[0]), *other = result_name(&branch->arms[1]);
    if (!target || !other || strcmp(target->name, other->name) != 0)
        return relax_error(reader, branch->value->span, "both arms of an 'if' must end by assigning to the same name");
    const Value *test = relax_evaluate(reader, scope, branch->value);
    reader->importer.origin = (Origin){branch->value->span};
    const Value *result =
        test && relax_enter(reader, branch->value->span) ? choose_arms(reader, scope, branch, test) : NULL;
    reader->depth -= test != NULL;
    if (result) relax_define(scope, target->name, result);
    return result;
}

static const Value *run_statement(Reader *reader, Scope *scope, const Statement *statement) {
    if (statement->kind == STATEMENT_IF) return run_if(reader, scope, statement);
    if (statement->kind != STATEMENT_FUNCTION) return run_binding(reader, scope, statement);
    const Value *closure =
        relax_value(reader, (Value){VALUE_FUNCTION, .function = statement->function, .scope = scope});
    relax_define(scope, statement->function->name, closure);
    return closure;
}

const Value *relax_run(Reader *reader, Scope *scope, const Block *block) {
    const Value *last = relax_value(reader, (Value){VALUE_LITERAL});
    for (int i = 0; i < block->count; i++) {
        const Statement *statement = &block->statements[i];
        if (!relax_charge(reader, 1, reader->importer.origin.span) || !(last = run_statement(reader, scope, statement)))
            return NULL;
        if (statement->kind == STATEMENT_RETURN) break;
    }
    return last;
}

const Value *relax_run_function(Reader *reader, Scope *scope, const Function *function) {
    if (!function->body.count || function->body.statements[function->body.count - 1].kind != STATEMENT_RETURN)
        return relax_error(reader, function->span, "'%s' does not end with 'return'; is the file truncated?",
                           function->name);
    const Value *result = relax_run(reader, scope, &function->body);
    return result && relax_match(reader, scope, function->result_type, result) ? result : NULL;
}

const Value *relax_call_function(Reader *reader, const Value *callee, const Value *const *arguments, int count,
                                 Span at) {
    const Function *function = callee->function;
    if (count != function->parameter_count)
        return relax_error(reader, at, "'%s' takes %d argument%s, not %d", function->name, function->parameter_count,
                           function->parameter_count == 1 ? "" : "s", count);
    for (const Caller *caller = reader->caller; caller; caller = caller->outer)
        if (caller->function == function)
            return relax_error(reader, at, "'%s' calls itself, and ampc cannot inline recursion", function->name);
    Caller caller = {function, reader->caller};
    Origin origin = reader->importer.origin;
    Scope *scope = relax_scope(reader, callee->scope);
    bool fits = relax_charge(reader, SCOPE_WORK, at);
    for (int i = 0; fits && i < count; i++) {
        fits = relax_match(reader, scope, function->parameters[i].type, arguments[i]);
        relax_define(scope, function->parameters[i].name, arguments[i]);
    }
    reader->caller = &caller;
    const Value *result = fits ? relax_run_function(reader, scope, function) : NULL;
    reader->caller = caller.outer;
    reader->importer.origin = origin;
    if (!result && reader->call_notes++ < MOST_CALL_NOTES)
        diagnose_note(reader->context, at, "in this call of '%s'", function->name);
    return result;
}
