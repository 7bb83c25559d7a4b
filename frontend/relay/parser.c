/* parser.c - the small rules, the limits and the messages that the rest of the parser is made from. */
#include "frontend/relay/parser.h"

bool parser_error_expected(Parser *parser, const char *what) {
    Context *context = parser->context;
    const Lexer *lexer = &parser->lexer;
    char first = lexer_byte(lexer, lexer->span.begin);
    if (lexer->kind == TOKEN_OPEN_COMMENT) return diagnose_error(context, lexer->span, "this comment is never closed");
    if (lexer->kind == TOKEN_INVALID && (first == '"' || first == '\''))
        return diagnose_error(context, lexer->span, "this string is not closed on its line");
    if (lexer->kind == TOKEN_INVALID)
        return diagnose_error(context, lexer->span, "expected %s, found the byte 0x%02X", what, (uint8_t)first);
    if (lexer->span.begin == lexer->span.end)
        return diagnose_error(context, lexer->span, "expected %s, found the end of the file", what);

    Lexer found = *lexer;
    if (first == '%' || first == '@') found.span.end = lexer_name_end(lexer);
    return diagnose_error(context, found.span, "expected %s, found '%.40s'", what, lexer_spelling(context, &found));
}

bool parser_expect(Parser *parser, const char *spelling) {
    return lexer_accept(&parser->lexer, spelling) ||
           parser_error_expected(parser, arena_format(parser->context, "'%s'", spelling));
}

bool parse_separator(Parser *parser, const char *closer) {
    return lexer_accept(&parser->lexer, ",") || lexer_at(&parser->lexer, closer) ||
           parser_error_expected(parser, arena_format(parser->context, "',' or '%s'", closer));
}

bool parser_count_terms(Parser *parser, int64_t count) {
    parser->terms += count;
    return parser->terms <= MAX_TERMS ||
           diagnose_error(parser->context, parser->lexer.span, "the text is over the limit of %d terms", MAX_TERMS);
}

bool parser_count_expression(Parser *parser) {
    if (++parser->expressions <= MAX_EXPRESSIONS) return parser_count_terms(parser, 1);
    return diagnose_error(parser->context, parser->lexer.span, "the text is over the limit of %d expressions",
                          MAX_EXPRESSIONS);
}

bool parser_nest(Parser *parser) {
    return ++parser->nesting <= MAX_NESTING ||
           diagnose_error(parser->context, parser->lexer.span, "nesting is deeper than the limit of %d", MAX_NESTING);
}

Step *parser_add_step(Parser *parser, Step step) {
    if (!parser_count_expression(parser)) return NULL;
    Function *function = parser->function;
    step.owner = function;
    step.index = function->step_count;
    APPEND(parser->context, function->steps, function->step_count, arena_copy(parser->context, &step, sizeof step));
    return function->steps[step.index];
}

bool parse_number(Parser *parser, Number *number) {
    Lexer *lexer = &parser->lexer;
    bool negative = false;
    while (lexer_accept(lexer, "-")) negative = !negative;
    if (lexer->kind != TOKEN_NUMBER) {
        parser_error_expected(parser, "a number after '-'");
        return diagnose_note(parser->context, NOWHERE, "to negate a tensor, write negative(...)");
    }
    if (!lexer_number(parser->context, lexer, negative, number)) return false;
    lexer_advance(lexer);
    return true;
}

bool parse_natural(Parser *parser, const char *what, int64_t *value) {
    Lexer *lexer = &parser->lexer;
    Number number;
    if (lexer->kind != TOKEN_NUMBER) return parser_error_expected(parser, what);
    if (!lexer_number(parser->context, lexer, false, &number)) return false;
    if (dtypes[number.dtype].is_float) return parser_error_expected(parser, what);
    *value = number.value.integer;
    lexer_advance(lexer);
    return true;
}

/* reference: meta[KEY][N] */
bool parse_reference(Parser *parser, Reference *reference) {
    Lexer *lexer = &parser->lexer;
    reference->span = lexer->span;
    if (!parser_expect(parser, "meta") || !parser_expect(parser, "[")) return false;
    if (lexer->kind != TOKEN_WORD) return parser_error_expected(parser, "a class such as relay.Constant");
    reference->key = lexer_spelling(parser->context, lexer);
    lexer_advance(lexer);
    if (!parser_expect(parser, "]") || !parser_expect(parser, "[")) return false;
    if (!parse_natural(parser, "an index", &reference->index)) return false;
    reference->span.end = lexer->span.end;
    return parser_expect(parser, "]");
}
