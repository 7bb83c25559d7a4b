/* parse_statement.c - statements, functions and the class that holds them.
 * Each function here starts at a TOKEN_LINE or just after it, and ends at the next statement's. */
#include "frontend/relax/parser.h"

#include <string.h>

typedef bool (*ParseLine)(Parser *parser, size_t indentation, void *into);

static bool at_line_end(const Parser *parser) {
    return parser->token.kind == TOKEN_LINE || parser->token.kind == TOKEN_END;
}

static bool end_line(Parser *parser) {
    return at_line_end(parser) || relax_expected(parser, "the end of the line");
}

static bool next_line_is_within(const Parser *parser, size_t indentation) {
    return parser->token.kind == TOKEN_LINE && parser->token.indentation > indentation;
}

/* Skips the rest of a statement, with all the lines that are indented under it. */
static bool skip_statement(Parser *parser, size_t indentation) {
    while (!at_line_end(parser) || next_line_is_within(parser, indentation)) {
        if (parser->token.kind == TOKEN_BAD) return relax_expected(parser, "");
        relax_advance(parser);
    }
    return true;
}

/* Takes the start of the next line if it has this indentation and this word. */
static bool accept_line(Parser *parser, size_t indentation, const char *word) {
    Token next = relax_peek(parser);
    if (parser->token.kind != TOKEN_LINE || parser->token.indentation != indentation || !relax_token_is(&next, word))
        return false;
    relax_advance(parser);
    return relax_accept(parser, word);
}

static bool parse_lines(Parser *parser, ParseLine parse_line, void *into) {
    size_t indentation = parser->token.indentation;
    while (parser->token.kind == TOKEN_LINE && parser->token.indentation == indentation) {
        relax_advance(parser);
        if (!parse_line(parser, indentation, into) || !end_line(parser)) return false;
    }
    return true;
}

static bool refuse_indentation(Parser *parser) {
    return diagnose_error(parser->context, parser->token.span, "this line's indentation matches no block");
}

/* A colon, and the lines under the one that it ends. */
static bool parse_suite(Parser *parser, size_t indentation, ParseLine parse_line, void *into) {
    if (!relax_expect(parser, ":")) return false;
    if (!next_line_is_within(parser, indentation)) return relax_expected(parser, "an indented block");
    bool parsed = relax_descend(parser) && parse_lines(parser, parse_line, into);
    parser->depth--;
    return parsed && (!next_line_is_within(parser, indentation) || refuse_indentation(parser));
}

static bool add_statement(Parser *parser, Block *block, Statement statement) {
    APPEND(parser->context, block->statements, block->count, statement);
    return true;
}

static bool parse_parameters(Parser *parser, Function *function) {
    while (parser->token.kind == TOKEN_NAME) {
        Parameter parameter = {.span = parser->token.span};
        parameter.name = relax_take_name(parser);
        if (relax_accept(parser, ":") && !(parameter.type = relax_parse_expression(parser))) return false;
        if (relax_accept(parser, "=") && !(parameter.fallback = relax_parse_expression(parser))) return false;
        APPEND(parser->context, function->parameters, function->parameter_count, parameter);
        if (!relax_accept(parser, ",")) break;
    }
    return true;
}

/* The `[n, m]` of `def main[n, m](...)` declares symbolic sizes, which need no declaration here. */
static bool skip_type_parameters(Parser *parser) {
    return !relax_accept(parser, "[") || (parse_parameters(parser, &(Function){0}) && relax_expect(parser, "]"));
}

bool relax_parse_function_head(Parser *parser, Function *function) {
    if (!skip_type_parameters(parser) || !relax_expect(parser, "(") || !parse_parameters(parser, function) ||
        !relax_expect(parser, ")"))
        return false;
    return !relax_accept(parser, "->") || (function->result_type = relax_parse_expression(parser));
}

static bool parse_statement(Parser *parser, size_t indentation, void *into);

static bool decorates_as(const Syntax *decorator, const char *last_name) {
    const char *dot = decorator->name ? strrchr(decorator->name, '.') : NULL;
    return dot && strcmp(dot + 1, last_name) == 0;
}

static bool parse_function(Parser *parser, size_t indentation, const Syntax *decorator, Block *block) {
    if (!accept_line(parser, indentation, "def")) return relax_expected(parser, "a 'def' after the decorator");
    const Syntax *privacy = syntax_argument(decorator, -1, "private");
    Function *function = NEW(parser->context, Function);
    *function = (Function){.span = parser->token.span,
                           .is_private = privacy && privacy->literal.integer,
                           .is_lowered = decorates_as(decorator, "prim_func")};
    if (!(function->name = relax_take_name(parser))) return false;
    add_statement(parser, block, (Statement){STATEMENT_FUNCTION, .function = function});
    if (function->is_lowered) {
        function->same_operator = relax_recognize_clip(parser, indentation);
        return skip_statement(parser, indentation);
    }
    if (!decorates_as(decorator, "function"))
        return diagnose_error(parser->context, decorator->span, "expected @R.function");
    return relax_parse_function_head(parser, function) &&
           parse_suite(parser, indentation, parse_statement, &function->body);
}

/* An arm's result goes to the statements after the `if`, so there is no way out of the function from within it. */
static bool parse_arm(Parser *parser, size_t indentation, Block *arm) {
    if (!parse_suite(parser, indentation, parse_statement, arm)) return false;
    for (int i = 0; i < arm->count; i++)
        if (arm->statements[i].kind == STATEMENT_RETURN)
            return diagnose_error(parser->context, arm->statements[i].value->span,
                                  "an arm of an 'if' cannot return; assign to the same name in both");
    return true;
}

static bool parse_if(Parser *parser, size_t indentation, Block *block) {
    Statement branch = {STATEMENT_IF, .value = relax_parse_expression(parser)};
    if (!branch.value || !parse_arm(parser, indentation, &branch.arms[0])) return false;
    if (!accept_line(parser, indentation, "else"))
        return diagnose_error(parser->context, branch.value->span, "this 'if' needs an 'else'");
    return parse_arm(parser, indentation, &branch.arms[1]) && add_statement(parser, block, branch);
}

static bool is_target(const Syntax *syntax) {
    for (int i = 0; syntax->kind == SYNTAX_TUPLE && i < syntax->count; i++)
        if (syntax->items[i]->kind != SYNTAX_NAME) return false;
    return syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_TUPLE;
}

static bool parse_binding(Parser *parser, Block *block) {
    Statement binding = {STATEMENT_BIND, .value = relax_parse_bare_tuple(parser)};
    if (!binding.value) return false;
    if (at_line_end(parser)) return add_statement(parser, block, binding);
    binding.target = binding.value;
    if (relax_accept(parser, ":") && !(binding.type = relax_parse_expression(parser))) return false;
    if (!relax_expect(parser, "=")) return false;
    if (!is_target(binding.target))
        return diagnose_error(parser->context, binding.target->span, "only a name can be assigned to");
    binding.value = relax_parse_bare_tuple(parser);
    return binding.value && add_statement(parser, block, binding);
}

/* TVM prints a variable that is named like one of Python's keywords as it is. */
static bool accept_keyword(Parser *parser, const char *word) {
    if (!relax_token_is(&parser->token, word)) return false;
    Token next = relax_peek(parser);
    return !relax_token_is(&next, ":") && !relax_token_is(&next, "=") && relax_accept(parser, word);
}

static bool parse_statement(Parser *parser, size_t indentation, void *into) {
    Span start = parser->token.span;
    if (relax_accept(parser, "@")) {
        const Syntax *decorator = relax_parse_expression(parser);
        return decorator && parse_function(parser, indentation, decorator, into);
    }
    if (accept_keyword(parser, "with")) {
        const Syntax *manager = relax_parse_expression(parser);
        if (manager && !syntax_calls(manager, "R.dataflow"))
            return diagnose_error(parser->context, manager->span, "expected R.dataflow()");
        return manager && parse_suite(parser, indentation, parse_statement, into);
    }
    if (accept_keyword(parser, "return")) {
        const Syntax *value = relax_parse_bare_tuple(parser);
        return value && add_statement(parser, into, (Statement){STATEMENT_RETURN, .value = value});
    }
    if (accept_keyword(parser, "if")) return parse_if(parser, indentation, into);
    if (accept_keyword(parser, "for") || accept_keyword(parser, "while") || accept_keyword(parser, "def") ||
        accept_keyword(parser, "class"))
        return diagnose_error(
            parser->context, start,
            "this is plain Python, which ampc does not run; save the text of mod.script(show_meta=True)");
    return parse_binding(parser, into);
}

/* A class's other statements give it attributes and devices, or declare external functions. */
static bool parse_member(Parser *parser, size_t indentation, void *into) {
    return relax_token_is(&parser->token, "@") ? parse_statement(parser, indentation, into)
                                               : skip_statement(parser, indentation);
}

static bool parse_class(Parser *parser, size_t indentation, const Syntax *decorator, Script *script) {
    if (script->name) return diagnose_error(parser->context, decorator->span, "a file may hold only one module");
    if (!accept_line(parser, indentation, "class")) return relax_expected(parser, "a 'class' after the decorator");
    script->name = relax_take_name(parser);
    return script->name && skip_type_parameters(parser) && parse_suite(parser, indentation, parse_member, &script->top);
}

/* The string is nearly all of a model's file, so it stays where it is. */
static bool parse_metadata(Parser *parser, Script *script) {
    script->metadata_span = parser->previous.span;
    if (!relax_expect(parser, "=") || !relax_expect(parser, "tvm.ir.load_json") || !relax_expect(parser, "("))
        return false;
    if (parser->token.kind != TOKEN_STRING) return relax_expected(parser, "the metadata as a string");
    script->metadata = parser->token.text;
    relax_advance(parser);
    return relax_expect(parser, ")");
}

static bool parse_top_line(Parser *parser, size_t indentation, void *into) {
    Script *script = into;
    if (relax_accept(parser, "import") || relax_accept(parser, "from")) return skip_statement(parser, indentation);
    if (relax_accept(parser, "metadata")) return parse_metadata(parser, script);
    if (!relax_accept(parser, "@")) return parse_statement(parser, indentation, &script->top);
    const Syntax *decorator = relax_parse_expression(parser);
    if (!decorator) return false;
    return decorates_as(decorator, "ir_module") ? parse_class(parser, indentation, decorator, script)
                                                : parse_function(parser, indentation, decorator, &script->top);
}

const Script *relax_parse_script(Context *context, Bytes text) {
    Parser parser = {context, {text, .line = 1}};
    Script *script = NEW(context, Script);
    relax_advance(&parser);
    bool parsed = parse_lines(&parser, parse_top_line, script);
    return parsed && (parser.token.kind == TOKEN_END || refuse_indentation(&parser)) ? script : NULL;
}

const Function *relax_parse_signature(Context *context, const char *parameters) {
    Parser parser = {context, {{(const uint8_t *)parameters, strlen(parameters)}, .in_statement = true}};
    Function *function = NEW(context, Function);
    relax_advance(&parser);
    return parse_parameters(&parser, function) && end_line(&parser) ? function : NULL;
}
