/* reader.h - the interpreter that turns TVMScript into a graph.
 * It runs the entry function once, on values that stand for tensors. A call of an operator adds nodes to the graph.
 * Everything else, such as tuples, calls of functions and arithmetic on sizes, happens here and leaves no trace.
 * A function that returns NULL or false has given a diagnostic. */
#ifndef AMPC_FRONTEND_RELAX_READER_H
#define AMPC_FRONTEND_RELAX_READER_H

#include "frontend/bindings.h"
#include "frontend/import_lengths.h"
#include "frontend/relax/metadata.h"

typedef struct Scope {
    NameTable names; /* of Values */
    struct Scope *outer;
    int64_t *work; /* the reader's, to which each use of a long name adds; the next charge notices */
} Scope;

typedef enum {
    VALUE_TENSOR,
    VALUE_LITERAL, /* None, a bool, a number or a string */
    VALUE_LENGTH,  /* a size that holds a run-time length; any other size is an integer literal */
    VALUE_UNKNOWN, /* a symbolic size that nothing has given a value yet, or that is no sum of lengths */
    VALUE_TUPLE,   /* also a shape */
    VALUE_FUNCTION,
    VALUE_MODULE,
    VALUE_MISSING /* what an unsupported operator gives, and all that is computed from it */
} ValueKind;

typedef struct Value {
    ValueKind kind;
    Dtype dtype;         /* of a number, if the text says, as in T.float32(1) */
    bool declares;       /* it is the unknown size that a declaration such as T.int64() gives */
    int count, depth;    /* of a tuple */
    int64_t inner_count; /* the values within it at any depth, which is what a walk over it takes */
    union {
        Node *node;
        Literal literal;
        const Extent *extent;
        const struct Value **fields;
        struct {
            const Function *function;
            Scope *scope;
        };
    };
} Value;

typedef struct Caller {
    const Function *function;
    const struct Caller *outer;
} Caller;

typedef struct {
    Context *context;
    Importer importer;
    Bindings *bindings;
    const Script *script;
    RelaxMetadata *metadata; /* read when it is first needed */
    NameTable constants;     /* the Value of each tensor in it */
    NameTable signatures;    /* of the operators that have been called */
    Scope *functions;        /* the scope that has the module's own */
    const Caller *caller;    /* the functions that are running */
    int depth, call_notes;
    int64_t work;
} Reader;

/* value.c. The constructors give NULL for NULL. */
const Value *relax_value(Reader *reader, Value value);
const Value *relax_tensor(Reader *reader, Node *node);
const Value *relax_size(Reader *reader, Extent size);
const Value *relax_tuple(Reader *reader, const Value **fields, int count, Span at);
const Value *relax_shape(Reader *reader, Sizes sizes, Span at);
bool value_is(const Value *value, LiteralKind kind);
bool value_as_size(const Value *value, Extent *size); /* false, with no diagnostic, if it is not a known size */
const char *relax_describe(Context *context, const Value *value);
const Value *relax_error(Reader *reader, Span at, const char *format, ...) PRINTF_LIKE(3, 4);
int64_t relax_text_work(const char *text); /* a long name or string counts as several terms */
bool relax_charge(Reader *reader, int64_t work, Span at);
bool relax_enter(Reader *reader, Span at); /* counts one more level of nesting, which the caller takes off again */

Scope *relax_scope(Reader *reader, Scope *outer);
const Value *relax_lookup(const Scope *scope, const char *name); /* NULL, with no diagnostic, if there is none */
void relax_define(Scope *scope, const char *name, const Value *value);

/* sizes.c: whether a name such as "+" or "T.min" is arithmetic on numbers, and its result. */
bool relax_is_arithmetic(const char *name);
const Value *relax_arithmetic(Reader *reader, const Syntax *call, const Value *const *operands);

/* evaluate.c */
const Value *relax_evaluate(Reader *reader, Scope *scope, const Syntax *syntax);

/* constants.c */
const Value *relax_constant(Reader *reader, const Syntax *call, const Value *const *arguments); /* R.const */
const Value *relax_metadata_constant(Reader *reader, const Syntax *index);                      /* metadata["key"][0] */
bool syntax_is_metadata(const Syntax *syntax);

/* run.c. A block that does not return gives what it bound last. */
const Value *relax_run(Reader *reader, Scope *scope, const Block *block);
const Value *relax_run_function(Reader *reader, Scope *scope, const Function *function); /* its parameters are bound */
const Value *relax_call_function(Reader *reader, const Value *callee, const Value *const *arguments, int count,
                                 Span at);

/* types.c */
typedef struct {
    Type type;           /* what the text leaves open is DTYPE_NONE or UNKNOWN_EXTENT; it has no extents */
    const Syntax *shape; /* NULL if there is none; if it is a tuple, it has an item for each axis */
} TensorType;

bool syntax_is_type(const Syntax *syntax, const char *name); /* R.Tensor, with or without arguments */
bool relax_tensor_type(Reader *reader, const Syntax *syntax, TensorType *type);
const Value *relax_dimension(Reader *reader, Scope *scope, const Syntax *dimension);
const char *relax_open_symbol(const Scope *scope, const Syntax *dimension); /* its name, if it is one with no value */

/* Checks a value against a type, which may be NULL. A symbolic size that has no value yet takes the value's. */
bool relax_match(Reader *reader, Scope *scope, const Syntax *type, const Value *value);

/* inputs.c: defines the entry function's parameters, as inputs and weights. */
bool relax_bind_inputs(Reader *reader, Scope *scope, const Function *entry);

/* call.c. `name` is the operator's, such as R.add, which for `a + b` is not the call's. */
const Value *relax_call_operator(Reader *reader, const char *name, const Syntax *syntax, const Value *const *arguments);

#endif
