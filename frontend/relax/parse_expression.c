/* parse_expression.c - Python's expressions, by recursive descent. */
#include "frontend/relax/parser.h"

#include "support/integer.h"

#include <string.h>

enum { SHOWN_BYTES = 40 };

static const struct {
    const char *symbol;
    int precedence;
} infixes[] = {{"or", 1}, {"and", 2}, {"==", 3}, {"!=", 3}, {"<", 3}, {"<=", 3}, {">", 3},
               {">=", 3}, {"+", 4},   {"-", 4},  {"*", 5},  {"/", 5}, {"//", 5}, {"%", 5}};

static const struct {
    const char *word;
    Literal value;
} words[] = {{"None", NONE}, {"True", BOOLEAN(true)}, {"False", BOOLEAN(false)}};

void relax_advance(Parser *parser) {
    parser->previous = parser->token;
    parser->token = relax_next_token(&parser->lexer);
    if (parser->place) parser->token.span = *parser->place;
}

Token relax_peek(const Parser *parser) {
    Lexer ahead = parser->lexer;
    return relax_next_token(&ahead);
}

bool relax_accept(Parser *parser, const char *word) {
    if (!relax_token_is(&parser->token, word)) return false;
    relax_advance(parser);
    return true;
}

bool relax_expected(Parser *parser, const char *what) {
    const Token *token = &parser->token;
    Span after = {parser->previous.span.end, parser->previous.span.end, parser->previous.span.line};
    if (token->kind == TOKEN_BAD) return diagnose_error(parser->context, token->span, "%s", token->problem);
    if (token->kind == TOKEN_END || token->kind == TOKEN_LINE)
        return diagnose_error(parser->context, after, "expected %s, but the %s ends here", what,
                              token->kind == TOKEN_END ? "text" : "line");
    return diagnose_error(parser->context, token->span, "expected %s, not '%.*s'", what,
                          (int)minimum((int64_t)token->text.size, SHOWN_BYTES), token->text.data);
}

bool relax_expect(Parser *parser, const char *word) {
    return relax_accept(parser, word) || relax_expected(parser, arena_format(parser->context, "'%s'", word));
}

const char *relax_take_name(Parser *parser) {
    if (parser->token.kind != TOKEN_NAME) {
        relax_expected(parser, "a name");
        return NULL;
    }
    relax_advance(parser);
    return arena_string(parser->context, (const char *)parser->previous.text.data, parser->previous.text.size);
}

bool relax_descend(Parser *parser) {
    if (++parser->terms > MOST_SCRIPT_TERMS)
        return diagnose_error(parser->context, parser->token.span, "the text is over the limit of %d terms",
                              MOST_SCRIPT_TERMS);
    return ++parser->depth <= MOST_SCRIPT_NESTING ||
           diagnose_error(parser->context, parser->token.span, "this nests deeper than the limit of %d",
                          MOST_SCRIPT_NESTING);
}

static Syntax *new_syntax(Parser *parser, SyntaxKind kind, Span span, const char *name) {
    return arena_copy(parser->context, &(Syntax){kind, .span = span, .name = name}, sizeof(Syntax));
}

static bool add_item(Parser *parser, Syntax *syntax, const Syntax *item) {
    if (item) APPEND(parser->context, syntax->items, syntax->count, item);
    syntax->span.end = parser->previous.span.end;
    return item;
}

static Syntax *parse_infix(Parser *parser, int least_precedence);

static Syntax *parse_argument(Parser *parser) {
    Token next = relax_peek(parser);
    const char *keyword = NULL;
    if (parser->token.kind == TOKEN_NAME && relax_token_is(&next, "=")) {
        keyword = relax_take_name(parser);
        relax_advance(parser);
    }
    Syntax *argument = parse_infix(parser, 0);
    if (argument) argument->keyword = keyword;
    return argument;
}

/* The items between brackets, of which the first has been taken. */
static Syntax *parse_items(Parser *parser, Syntax *syntax, const char *closing) {
    while (!relax_token_is(&parser->token, closing)) {
        if (!add_item(parser, syntax, syntax->kind == SYNTAX_CALL ? parse_argument(parser) : parse_infix(parser, 0)))
            return NULL;
        if (syntax->kind == SYNTAX_DICTIONARY &&
            !(relax_expect(parser, ":") && add_item(parser, syntax, parse_infix(parser, 0))))
            return NULL;
        if (!relax_accept(parser, ",")) break;
    }
    bool has_comma = relax_token_is(&parser->previous, ",");
    syntax->span.end = parser->token.span.end;
    if (!relax_expect(parser, closing)) return NULL;
    bool only_groups = syntax->kind == SYNTAX_TUPLE && *closing == ')' && syntax->count == 1 && !has_comma;
    return only_groups ? (Syntax *)syntax->items[0] : syntax;
}

/* No string that ampc reads has a use for Python's numeric escapes. */
static const char *unescape(Context *context, Bytes escaped) {
    char *text = arena_allocate(context, escaped.size + 1, 1);
    for (size_t from = 0, to = 0; from < escaped.size; from++) {
        from += escaped.data[from] == '\\';
        text[to++] = (char)escaped.data[from];
    }
    return text;
}

static Syntax *parse_lambda(Parser *parser, Syntax *lambda) {
    do {
        if (!add_item(parser, lambda, parse_infix(parser, 0))) return NULL;
    } while (relax_accept(parser, ","));
    return relax_expect(parser, ":") && add_item(parser, lambda, parse_infix(parser, 0)) ? lambda : NULL;
}

static Syntax *parse_atom(Parser *parser) {
    Token token = parser->token;
    Syntax *atom = new_syntax(parser, SYNTAX_LITERAL, token.span, NULL);
    if (token.kind == TOKEN_NUMBER || token.kind == TOKEN_STRING) {
        atom->literal =
            token.kind == TOKEN_NUMBER ? token.number : LITERAL(STRING(unescape(parser->context, token.text)));
        relax_advance(parser);
        return atom;
    }
    for (int i = 0; i < COUNT(words); i++) {
        if (!relax_accept(parser, words[i].word)) continue;
        atom->literal = words[i].value;
        return atom;
    }
    atom->kind = relax_token_is(&token, "{")        ? SYNTAX_DICTIONARY
                 : relax_token_is(&token, "lambda") ? SYNTAX_LAMBDA
                                                    : SYNTAX_TUPLE;
    if (relax_accept(parser, "(")) return parse_items(parser, atom, ")");
    if (relax_accept(parser, "[")) return parse_items(parser, atom, "]");
    if (relax_accept(parser, "{")) return parse_items(parser, atom, "}");
    if (relax_accept(parser, "lambda")) return parse_lambda(parser, atom);
    if (token.kind != TOKEN_NAME) {
        relax_expected(parser, "an expression");
        return NULL;
    }
    atom->name = relax_take_name(parser);
    atom->kind = relax_accept(parser, "(") ? SYNTAX_CALL : SYNTAX_NAME;
    return atom->kind == SYNTAX_CALL ? parse_items(parser, atom, ")") : atom;
}

static Syntax *parse_postfix(Parser *parser) {
    Syntax *syntax = parse_atom(parser);
    while (syntax && relax_accept(parser, "[")) {
        Syntax *index = new_syntax(parser, SYNTAX_CALL, syntax->span, "[]");
        add_item(parser, index, syntax);
        const Syntax *position = relax_parse_bare_tuple(parser);
        syntax = position && relax_expect(parser, "]") && add_item(parser, index, position) ? index : NULL;
    }
    return syntax;
}

static Syntax *parse_prefix(Parser *parser) {
    if (!relax_descend(parser)) return NULL;
    Syntax *syntax = NULL;
    if (relax_accept(parser, "-")) {
        syntax = new_syntax(parser, SYNTAX_CALL, parser->previous.span, "-");
        if (!add_item(parser, syntax, parse_prefix(parser))) return NULL;
    } else {
        syntax = parse_postfix(parser);
    }
    parser->depth--;
    return syntax;
}

static Syntax *parse_infix(Parser *parser, int least_precedence) {
    for (Syntax *left = parse_prefix(parser); left;) {
        int row = 0;
        while (row < COUNT(infixes) && !relax_token_is(&parser->token, infixes[row].symbol)) row++;
        if (row == COUNT(infixes) || infixes[row].precedence < least_precedence) return left;
        relax_advance(parser);
        Syntax *call = new_syntax(parser, SYNTAX_CALL, left->span, infixes[row].symbol);
        add_item(parser, call, left);
        left = add_item(parser, call, parse_infix(parser, infixes[row].precedence + 1)) ? call : NULL;
    }
    return NULL;
}

const Syntax *relax_parse_expression(Parser *parser) {
    return parse_infix(parser, 0);
}

const Syntax *relax_parse_bare_tuple(Parser *parser) {
    const Syntax *first = relax_parse_expression(parser);
    if (!first || !relax_token_is(&parser->token, ",")) return first;
    Syntax *tuple = new_syntax(parser, SYNTAX_TUPLE, first->span, NULL);
    add_item(parser, tuple, first);
    while (relax_accept(parser, ",") && parser->token.kind != TOKEN_LINE && parser->token.kind != TOKEN_END)
        if (!add_item(parser, tuple, relax_parse_expression(parser))) return NULL;
    return tuple;
}

const Syntax *relax_parse_quoted(Context *context, const Syntax *string) {
    Bytes text = {(const uint8_t *)string->literal.string, strlen(string->literal.string)};
    Parser parser = {context, {text, .in_statement = true}, .token.span = string->span, .place = &string->span};
    relax_advance(&parser);
    const Syntax *syntax = relax_parse_expression(&parser);
    return syntax && (parser.token.kind == TOKEN_END || relax_expected(&parser, "the end of the size")) ? syntax : NULL;
}

bool syntax_calls(const Syntax *syntax, const char *name) {
    return syntax->kind == SYNTAX_CALL && strcmp(syntax->name, name) == 0;
}

const Syntax *syntax_argument(const Syntax *call, int position, const char *keyword) {
    for (int i = 0; i < call->count; i++)
        if (call->items[i]->keyword ? strcmp(call->items[i]->keyword, keyword) == 0 : i == position)
            return call->items[i];
    return NULL;
}
