/* syntax.h - TVMScript as it is written. It is Python, and this tree gives no name a meaning yet. */
#ifndef AMPC_FRONTEND_RELAX_SYNTAX_H
#define AMPC_FRONTEND_RELAX_SYNTAX_H

#include "ir/attribute.h"

enum { MOST_SCRIPT_NESTING = 256, MOST_SCRIPT_TERMS = 4000000 };

typedef enum {
    SYNTAX_NAME,
    SYNTAX_LITERAL,
    SYNTAX_TUPLE,      /* or a list */
    SYNTAX_DICTIONARY, /* the items are keys and values in turn */
    SYNTAX_LAMBDA,     /* the items are the parameters and then the result */
    SYNTAX_CALL        /* also `a + b`, `-a` and `a[b]`, whose names are "+", "-" and "[]" */
} SyntaxKind;

typedef struct Syntax {
    SyntaxKind kind;
    int count;
    const struct Syntax **items;
    Span span;
    const char *name;
    const char *keyword; /* set if it is passed as `keyword=...` */
    Literal literal;
} Syntax;

typedef struct {
    struct Statement *statements;
    int count;
} Block;

typedef struct {
    const char *name;
    Span span;
    const Syntax *type, *fallback; /* either may be NULL */
} Parameter;

typedef struct {
    const char *name;
    Span span;
    bool is_private;
    bool is_lowered;           /* a T.prim_func, of which only the name is read */
    const char *same_operator; /* the Relax operator that such a function is known to equal, or NULL */
    Parameter *parameters;
    int parameter_count;
    const Syntax *result_type;
    Block body; /* the statements of a `with R.dataflow():` stand in its place */
} Function;

typedef enum { STATEMENT_BIND, STATEMENT_RETURN, STATEMENT_IF, STATEMENT_FUNCTION } StatementKind;

typedef struct Statement {
    StatementKind kind;
    const Syntax *target, *type; /* a binding may lack either; its target is a name or a tuple of names */
    const Syntax *value;         /* of an `if`, the condition */
    Block arms[2];
    const Function *function;
} Statement;

typedef struct {
    Block top;        /* the assignments outside the class, and every function */
    const char *name; /* of the class, or NULL if the functions stand alone */
    Bytes metadata;   /* what the string in `metadata = tvm.ir.load_json(...)` holds, escapes and all */
    Span metadata_span;
} Script;

/* Each returns NULL after a diagnostic. */
const Script *relax_parse_script(Context *context, Bytes text);
const Syntax *relax_parse_quoted(Context *context, const Syntax *string); /* the expression in "n * 2" */
const Function *relax_parse_signature(Context *context, const char *parameters);

bool syntax_calls(const Syntax *syntax, const char *name);

/* What a call passes at that position or under that keyword, or NULL. */
const Syntax *syntax_argument(const Syntax *call, int position, const char *keyword);

#endif
