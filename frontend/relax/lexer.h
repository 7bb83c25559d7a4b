/* lexer.h - Python's tokens, as far as TVMScript needs them.
 * Each statement starts with a TOKEN_LINE, which has its indentation. Blank lines, comments and the line ends inside
 * brackets give no token. */
#ifndef AMPC_FRONTEND_RELAX_LEXER_H
#define AMPC_FRONTEND_RELAX_LEXER_H

#include "ir/attribute.h"

typedef enum { TOKEN_END, TOKEN_LINE, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL, TOKEN_BAD } TokenKind;

typedef struct {
    TokenKind kind;
    Span span;
    Bytes text; /* a name has its dots, as in R.nn.relu; a string has no quotes, but still has its escapes */
    size_t indentation;
    Literal number;
    const char *problem; /* of a bad token */
} Token;

typedef struct {
    Bytes text;
    size_t at;
    int line;
    int64_t open_brackets;
    bool in_statement;
} Lexer;

Token relax_next_token(Lexer *lexer);
bool relax_token_is(const Token *token, const char *word); /* a name or a symbol */

#endif
