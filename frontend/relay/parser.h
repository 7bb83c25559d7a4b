/* parser.h - the state and the rules that the parser's files share.
 * A rule returns NULL or false after a diagnostic. An expression's rule appends steps to the current function and
 * returns the one that gives its value. */
#ifndef AMPC_FRONTEND_RELAY_PARSER_H
#define AMPC_FRONTEND_RELAY_PARSER_H

#include "frontend/relay/module.h"

typedef struct {
    Context *context;
    Lexer lexer;
    Module *module;
    Function *function;
    const Definition *definition;
    int nesting, expressions, definitions;
    int64_t terms;
    bool has_data_types; /* a `type` definition was skipped */

    struct Variable *innermost; /* of the variables with a lexical scope */
    NameTable quoted_names;
    Origin recursive_name; /* of the `let` whose value is the next `fn` */

    /* Where a name could end: these spare most lookups. */
    bool occurs_in_names[UINT8_MAX + 1], is_name_length[MAX_NAME_BYTES + 1];
} Parser;

/* parser.c */
bool parser_error_expected(Parser *parser, const char *what);
bool parser_expect(Parser *parser, const char *spelling);
bool parser_count_terms(Parser *parser, int64_t count);
bool parser_count_expression(Parser *parser);
bool parser_nest(Parser *parser); /* undone by decrementing `nesting` */
Step *parser_add_step(Parser *parser, Step step);
bool parse_number(Parser *parser, Number *number);
bool parse_natural(Parser *parser, const char *what, int64_t *value);
bool parse_reference(Parser *parser, Reference *reference);

/* After an item of a list: takes its comma, or makes sure that `closer` is next. */
bool parse_separator(Parser *parser, const char *closer);

/* scope.c */
bool parse_new_name(Parser *parser, Origin *name);
bool at_graph_binding(const Parser *parser);
Step *parse_variable(Parser *parser);
void scope_bind(Parser *parser, Origin name, Step *step);
bool scope_bind_in_definition(Parser *parser, Origin name, Step *step);
void scope_leave(Parser *parser, const struct Variable *innermost);

/* parse_type.c. The annotation is left NULL where any value will do. */
bool parse_type(Parser *parser, const Annotation **annotation);

/* parse_attribute.c */
bool at_attribute(const Parser *parser);
bool parse_call_attributes(Parser *parser, Step *call); /* up to the closing parenthesis */
bool parse_function_attribute(Parser *parser, Function *function);
bool skip_attribute_value(Parser *parser);

/* parse_expression.c */
Step *parse_expression(Parser *parser);

/* parse_function.c */
Step *parse_body(Parser *parser);
Step *parse_fn(Parser *parser);
bool parse_function(Parser *parser, Function *function); /* from the parameters on */

/* parse_module.c */
Definition *parse_global(Parser *parser, Span *span);

#endif
