/* parser.h - what the parsers of expressions and of statements share. A function that fails has given a diagnostic. */
#ifndef AMPC_FRONTEND_RELAX_PARSER_H
#define AMPC_FRONTEND_RELAX_PARSER_H

#include "frontend/relax/lexer.h"
#include "frontend/relax/syntax.h"

typedef struct {
    Context *context;
    Lexer lexer;
    Token token, previous;
    const Span *place; /* if set, the text is not the file's, and all of it counts as lying there */
    int depth, terms;
} Parser;

void relax_advance(Parser *parser);
Token relax_peek(const Parser *parser); /* the token after this one */
bool relax_accept(Parser *parser, const char *word);
bool relax_expect(Parser *parser, const char *word);
bool relax_expected(Parser *parser, const char *what); /* returns false */
const char *relax_take_name(Parser *parser);
bool relax_descend(Parser *parser); /* counts one more level of nesting, which the caller takes off again */

const Syntax *relax_parse_expression(Parser *parser);
const Syntax *relax_parse_bare_tuple(Parser *parser);               /* `a, b`, or one expression */
bool relax_parse_function_head(Parser *parser, Function *function); /* from after its name up to the colon */

/* Looks ahead from the name of a T.prim_func, and gives the Relax operator that does the same, or NULL. It consumes no
 * token and leaves no diagnostic. */
const char *relax_recognize_clip(const Parser *parser, size_t indentation);

#endif
