/* lexer.c - cut TVMScript into tokens. */
#include "frontend/relax/lexer.h"

#include "frontend/frontend.h"
#include "support/bytes.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

enum { TAB_STOP = 8, LONGEST_NUMBER = 400 };

static const char byte_order_mark[] = "\xEF\xBB\xBF";
static const char *const long_symbols[] = {"->", "//", "==", "!=", "<=", ">=", "**"};

static uint8_t peek(const Lexer *lexer, size_t ahead) {
    return lexer->at + ahead < lexer->text.size ? lexer->text.data[lexer->at + ahead] : 0;
}

static bool looks_at(const Lexer *lexer, const char *text) {
    return bytes_start_with((Bytes){lexer->text.data + lexer->at, lexer->text.size - lexer->at}, text);
}

static bool is_line_end(uint8_t c) {
    return c == '\n' || c == '\r';
}

static bool is_in_word(uint8_t c) {
    return c >= 0x80 || isalnum(c) || c == '_' || c == '.';
}

static void take_line_end(Lexer *lexer) {
    lexer->at += looks_at(lexer, "\r\n") ? 2 : 1;
    lexer->line += lexer->line < INT32_MAX;
}

/* Returns the width of the blanks since the last line end. */
static size_t skip_blanks(Lexer *lexer) {
    if (lexer->at == 0 && looks_at(lexer, byte_order_mark)) lexer->at = strlen(byte_order_mark);
    for (size_t width = 0;;) {
        uint8_t c = peek(lexer, 0);
        if (c == ' ' || c == '\t' || c == '\f') {
            width += c == '\t' ? TAB_STOP - width % TAB_STOP : c == ' ';
            lexer->at++;
        } else if (c == '#') {
            while (lexer->at < lexer->text.size && !is_line_end(peek(lexer, 0))) lexer->at++;
        } else if (c == '\\' && is_line_end(peek(lexer, 1))) {
            lexer->at++;
            take_line_end(lexer);
        } else if (is_line_end(c)) {
            take_line_end(lexer);
            lexer->in_statement &= lexer->open_brackets > 0;
            width = 0;
        } else {
            return width;
        }
    }
}

static void read_string(Lexer *lexer, Token *token) {
    char quote[4] = {(char)peek(lexer, 0)};
    if (peek(lexer, 1) == peek(lexer, 0) && peek(lexer, 2) == peek(lexer, 0)) quote[1] = quote[2] = quote[0];
    size_t begin = lexer->at += strlen(quote);
    for (bool is_escaped = false; lexer->at < lexer->text.size;) {
        uint8_t c = lexer->text.data[lexer->at];
        if (!is_escaped && c == (uint8_t)quote[0] && looks_at(lexer, quote)) {
            *token = (Token){TOKEN_STRING, token->span, {lexer->text.data + begin, lexer->at - begin}};
            lexer->at += strlen(quote);
            return;
        }
        if (!is_line_end(c))
            lexer->at++;
        else if (quote[1] || is_escaped)
            take_line_end(lexer);
        else
            break;
        is_escaped = c == '\\' && !is_escaped;
    }
    token->problem = "this string has no end; is the file truncated?";
}

/* TVM prints a name as it is even if it starts with a digit, so whatever is not wholly a number is a name. */
static void read_word(Lexer *lexer, Token *token) {
    bool may_be_number = isdigit(peek(lexer, 0)) || peek(lexer, 0) == '.';
    while (is_in_word(peek(lexer, 0))) {
        bool has_sign =
            may_be_number && tolower(peek(lexer, 0)) == 'e' && (peek(lexer, 1) == '-' || peek(lexer, 1) == '+');
        lexer->at += has_sign ? 2 : 1;
    }
    token->kind = TOKEN_NAME;
    size_t size = lexer->at - token->span.begin;
    if (!may_be_number || size >= LONGEST_NUMBER) return;
    char digits[LONGEST_NUMBER] = "", *end = NULL;
    memcpy(digits, token->text.data, size);
    errno = 0;
    uint64_t integer = strtoull(digits, &end, 10);
    if (!*end && !errno && integer <= INT64_MAX)
        token->number = LITERAL(INTEGER((int64_t)integer));
    else
        token->number = LITERAL(REAL(strtod(digits, &end)));
    if (!*end) token->kind = TOKEN_NUMBER;
}

static void read_symbol(Lexer *lexer, Token *token) {
    uint8_t c = peek(lexer, 0);
    size_t size = 1;
    for (int i = 0; i < COUNT(long_symbols); i++)
        if (looks_at(lexer, long_symbols[i])) size = 2;
    lexer->at += size;
    lexer->open_brackets += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
    token->kind = ispunct(c) ? TOKEN_SYMBOL : TOKEN_BAD;
    token->problem = "this is a control character; save mod.script() as UTF-8, without the colours of mod.show()";
}

Token relax_next_token(Lexer *lexer) {
    size_t width = skip_blanks(lexer);
    Token token = {TOKEN_BAD, {lexer->at, lexer->at, lexer->line}, {lexer->text.data + lexer->at}, width};
    uint8_t c = peek(lexer, 0);
    if (lexer->at == lexer->text.size)
        token.kind = TOKEN_END;
    else if (!lexer->in_statement)
        token.kind = TOKEN_LINE;
    else if (c == '"' || c == '\'')
        read_string(lexer, &token);
    else if (is_in_word(c))
        read_word(lexer, &token);
    else
        read_symbol(lexer, &token);
    lexer->in_statement = true;
    token.span.end = lexer->at;
    if (token.kind != TOKEN_STRING) token.text.size = token.span.end - token.span.begin;
    return token;
}

bool relax_token_is(const Token *token, const char *word) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && token->text.size == strlen(word) &&
           bytes_start_with(token->text, word);
}

/* Relay's `#[version = ...]` is a comment in Python, and no Relay text starts with any of these pairs. */
bool is_tvmscript(Bytes text) {
    Lexer lexer = {text, .in_statement = true, .open_brackets = 1};
    Token first = relax_next_token(&lexer), second = relax_next_token(&lexer);
    if (relax_token_is(&first, "@"))
        return second.kind == TOKEN_NAME && memchr(second.text.data, '.', second.text.size);
    return first.kind == TOKEN_NAME &&
           (relax_token_is(&first, "from") || relax_token_is(&first, "import") || relax_token_is(&second, "="));
}
