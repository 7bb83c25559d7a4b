/* parse_clip.c - recognize the two T.prim_funcs that TVM's ONNX importer writes for a Clip, and so for every ReLU6:
 *
 *     def maximum(A: T.Buffer(SHAPE, DTYPE), B: T.Buffer((), DTYPE), C: T.Buffer(SHAPE, DTYPE)):
 *         for i, j in T.grid(SHAPE):
 *             with T.sblock("T_maximum"):
 *                 vi, vj = T.axis.remap("SS", [i, j])
 *                 C[vi, vj] = T.max(A[vi, vj], B[()])
 */
#include "frontend/relax/parser.h"

#include <string.h>

static bool read_alike(const Parser *parser, Span a, Span b) {
    const uint8_t *text = parser->lexer.text.data;
    return a.end - a.begin == b.end - b.begin && memcmp(text + a.begin, text + b.begin, a.end - a.begin) == 0;
}

static bool have_like_items(const Parser *parser, const Syntax *a, const Syntax *b) {
    for (int i = 0; a->count == b->count && i < a->count; i++)
        if (!read_alike(parser, a->items[i]->span, b->items[i]->span)) return false;
    return a->count == b->count;
}

static bool is_call(const Syntax *syntax, const char *name, int count) {
    return syntax && syntax_calls(syntax, name) && syntax->count == count;
}

static bool is_element(const Parser *parser, const Syntax *syntax, const Parameter *buffer, const Syntax *place) {
    return is_call(syntax, "[]", 2) && read_alike(parser, syntax->items[0]->span, buffer->span) &&
           syntax->items[1]->kind == SYNTAX_TUPLE && have_like_items(parser, syntax->items[1], place);
}

/* Takes the start of the next line that computes something, if it lies in the function. */
static bool next_line(Parser *parser, size_t indentation) {
    while (parser->token.kind == TOKEN_LINE && parser->token.indentation > indentation) {
        relax_advance(parser);
        if (!relax_token_is(&parser->token, "T.func_attr") && !relax_token_is(&parser->token, "T.reads") &&
            !relax_token_is(&parser->token, "T.writes"))
            return true;
        if (!relax_parse_expression(parser)) return false;
    }
    return false;
}

/* The right side of `left WORD right`. */
static const Syntax *parse_sides(Parser *parser, const Syntax **left, const char *word) {
    *left = relax_parse_bare_tuple(parser);
    return *left && relax_accept(parser, word) ? relax_parse_expression(parser) : NULL;
}

/* The place of the element that the block computes, if the loops give it every place of the buffer. */
static const Syntax *parse_loops(Parser *parser, size_t indentation, const Syntax *buffer) {
    const Syntax *counters, *place;
    if (!next_line(parser, indentation) || !relax_accept(parser, "for")) return NULL;
    const Syntax *grid = parse_sides(parser, &counters, "in");
    if (!grid || !is_call(grid, "T.grid", counters->count) || !have_like_items(parser, grid, buffer->items[0]) ||
        !relax_accept(parser, ":") || !next_line(parser, indentation) || !relax_accept(parser, "with") ||
        !relax_parse_expression(parser) || !relax_accept(parser, ":") || !next_line(parser, indentation))
        return NULL;
    const Syntax *remap = parse_sides(parser, &place, "=");
    return is_call(remap, "T.axis.remap", 2) && have_like_items(parser, remap->items[1], counters) ? place : NULL;
}

static const char *parse_clip(Parser *parser, size_t indentation) {
    Function function = {0};
    if (!relax_parse_function_head(parser, &function) || function.parameter_count != 3 || !relax_accept(parser, ":"))
        return NULL;
    const Parameter *x = &function.parameters[0], *bound = x + 1, *result = x + 2;
    if (!is_call(x->type, "T.Buffer", 2) || !result->type || !read_alike(parser, x->type->span, result->type->span))
        return NULL;
    const Syntax *place = parse_loops(parser, indentation, x->type), *target;
    const Syntax *value = place && next_line(parser, indentation) ? parse_sides(parser, &target, "=") : NULL;
    if (!is_call(value, "T.max", 2) && !is_call(value, "T.min", 2)) return NULL;
    bool is_all = parser->token.kind == TOKEN_LINE && parser->token.indentation <= indentation;
    if (!is_all || !is_element(parser, target, result, place) || !is_element(parser, value->items[0], x, place) ||
        !is_element(parser, value->items[1], bound, &(Syntax){SYNTAX_TUPLE}))
        return NULL;
    return syntax_calls(value, "T.max") ? "R.maximum" : "R.minimum";
}

const char *relax_recognize_clip(const Parser *parser, size_t indentation) {
    Parser ahead = *parser;
    ahead.context = context_child(parser->context);
    const char *op = parse_clip(&ahead, indentation);
    context_destroy(ahead.context);
    return op;
}
