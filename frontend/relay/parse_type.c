/* parse_type.c - type annotations.
 *     type: dtype | Tensor[(extent, ...), dtype] | (type, ...) | fn (type, ...) -> type | _ */
#include "frontend/bindings.h"
#include "frontend/relay/parser.h"

static bool parse_dtype(Parser *parser, Dtype *dtype) {
    Context *context = parser->context;
    Lexer *lexer = &parser->lexer;
    if (lexer->kind != TOKEN_WORD) return parser_error_expected(parser, "a type");
    const char *name = lexer_spelling(context, lexer);
    *dtype = dtype_named(name);
    if (*dtype) return lexer_accept(lexer, name);

    Suggestion suggestion = {.wrong = name};
    suggestion_offer(&suggestion, "Tensor");
    suggestion_offer(&suggestion, "float32"); /* the first of equals wins, and `float` is as near to float16 */
    for (Dtype known = DTYPE_NONE + 1; known < DTYPE_COUNT; known++) suggestion_offer(&suggestion, dtypes[known].name);
    if (suggestion.best)
        return diagnose_error(context, lexer->span, "unsupported type '%s'; did you mean '%s'?", name, suggestion.best);
    diagnose_error(context, lexer->span, "unsupported type '%s'", name);
    return diagnose_note(context, NOWHERE,
                         "ampc has tensors of bool, 8- to 64-bit integers, bfloat16, float16 and float32, and tuples "
                         "of them; use a tuple in place of a list, another data type or a ref");
}

/* A symbol, such as meta[tir.Var][0], is as unknown as `?`. So is a name in quotes, unless it has a bound. */
static bool parse_extent(Parser *parser, Annotation *tensor, int axis) {
    int64_t *extent = &tensor->type.shape[axis];
    *extent = UNKNOWN_EXTENT;
    if (parser->lexer.kind == TOKEN_STRING) {
        if (!tensor->names) tensor->names = NEW_ARRAY(parser->context, const char *, MAX_SOURCE_RANK);
        tensor->names[axis] = lexer_string(parser->context, &parser->lexer);
        lexer_advance(&parser->lexer);
        return true;
    }
    if (lexer_at(&parser->lexer, "meta")) return parse_reference(parser, &(Reference){0});
    return lexer_accept(&parser->lexer, "?") || parse_natural(parser, "a dimension or '?'", extent);
}

static bool parse_tensor_type(Parser *parser, Annotation *tensor) {
    Type *type = &tensor->type;
    if (!parser_expect(parser, "[") || !parser_expect(parser, "(")) return false;
    while (!lexer_accept(&parser->lexer, ")")) {
        if (type->rank == MAX_SOURCE_RANK)
            return diagnose_error(parser->context, parser->lexer.span, "the rank is over the limit of %d",
                                  MAX_SOURCE_RANK);
        if (!parse_extent(parser, tensor, type->rank++) || !parse_separator(parser, ")")) return false;
    }
    return parser_expect(parser, ",") && parse_dtype(parser, &type->dtype) && parse_separator(parser, "]") &&
           parser_expect(parser, "]");
}

static bool parse_tuple_type(Parser *parser, Annotation *tuple) {
    tuple->is_tuple = true;
    if (!parser_expect(parser, "(")) return false;
    while (!lexer_accept(&parser->lexer, ")")) {
        const Annotation *field = NULL;
        if (!parse_type(parser, &field) || !parse_separator(parser, ")")) return false;
        APPEND(parser->context, tuple->fields, tuple->count, field);
    }
    return true;
}

static bool parse_nested_type(Parser *parser, const Annotation **annotation) {
    Lexer *lexer = &parser->lexer;
    *annotation = NULL;
    if (lexer_accept(lexer, "_")) return true;
    if (lexer_at(lexer, "meta")) return parse_reference(parser, &(Reference){0}); /* a type left to inference */
    if (lexer_accept(lexer, "fn")) {
        const Annotation *result = NULL;
        return parse_tuple_type(parser, &(Annotation){0}) && parser_expect(parser, "->") && parse_type(parser, &result);
    }
    Annotation *parsed = NEW(parser->context, Annotation);
    parsed->span = lexer->span;
    *annotation = parsed;
    if (lexer_at(lexer, "(")) return parse_tuple_type(parser, parsed);
    if (lexer_accept(lexer, "Tensor")) return parse_tensor_type(parser, parsed);
    return parse_dtype(parser, &parsed->type.dtype);
}

bool parse_type(Parser *parser, const Annotation **annotation) {
    bool parsed = parser_nest(parser) && parser_count_expression(parser) && parse_nested_type(parser, annotation);
    parser->nesting--;
    return parsed;
}
