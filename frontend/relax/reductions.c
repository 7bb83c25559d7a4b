/* reductions.c - Relax's reductions, scans and sorts. */
#include "frontend/relax/operator.h"

#include <string.h>

/* An empty list of axes is all of them in Relay, and none in Relax. */
static bool reduces_nothing(const RelaxCall *call) {
    return !relax_is_none(call, "axis") && relax_literal(call, "axis").count == 0;
}

static Node *read_reduction(Importer *importer, RelaxCall *call) {
    return reduces_nothing(call) ? call->inputs[0] : relax_same(importer, call);
}

static Node *read_spread(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0];
    if (reduces_nothing(call)) return import_binary(importer, "subtract", x, x);
    Node *mean = import_call(importer, "mean", OPERANDS(x),
                             WITH({"axis", relax_literal(call, "axis")}, {"keepdims", BOOLEAN(true)}));
    APPEND(importer->context, call->inputs, call->input_count, mean);
    Node *variance = relax_same(importer, call);
    return strcmp(call->row->name, "std") == 0 ? import_unary(importer, "sqrt", variance) : variance;
}

static Node *read_position(Importer *importer, RelaxCall *call) {
    const Attribute *axis = WITH({"axis", LIST(INTEGER(relax_integer(call, "axis")))});
    return import_cast(importer, relax_forward(importer, call, relax_is_none(call, "axis") ? NULL : axis), DTYPE_INT64);
}

/* A scan of bools stays bool, as NumPy's does with that dtype. PyTorch's language models have one in their masks. */
static Node *read_scan(Importer *importer, RelaxCall *call) {
    if (relax_dtype(call, "dtype", call->inputs[0]->type.dtype) != DTYPE_BOOL) return relax_same(importer, call);
    call->inputs[0] = import_cast(importer, call->inputs[0], DTYPE_BOOL);
    return import_cast(importer, relax_forward(importer, call, WITH({"dtype", STRING("int32")})), DTYPE_BOOL);
}

static Node *read_argsort(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, WITH({"is_ascend", BOOLEAN(!relax_integer(call, "descending"))}));
}

static Node *read_sort(Importer *importer, RelaxCall *call) {
    return import_call(importer, "gather", OPERANDS(call->inputs[0], read_argsort(importer, call)),
                       WITH({"axis", relax_literal(call, "axis")}));
}

static Node *read_top_k(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, WITH({"is_ascend", BOOLEAN(!relax_integer(call, "largest"))}));
}

#define REDUCTION "x, axis: ints = None, keepdims: bool = False"
#define SCAN "data, axis: int = None, dtype: dtype = None, exclusive: bool = False"

const RelaxOperator relax_reductions[] = {
    {"max", read_reduction, REDUCTION},
    {"mean", read_reduction, REDUCTION},
    {"min", read_reduction, REDUCTION},
    {"prod", read_reduction, REDUCTION},
    {"sum", read_reduction, REDUCTION},
    {"std", read_spread, REDUCTION, "variance"},
    {"variance", read_spread, REDUCTION},
    {"argmax", read_position, "x, axis: int = None, keepdims: bool = False"},
    {"argmin", read_position, "x, axis: int = None, keepdims: bool = False"},
    {"cumprod", read_scan, SCAN},
    {"cumsum", read_scan, SCAN},
    {"argsort", read_argsort, "data, axis: int = -1, descending: bool = False, dtype: dtype = 'int32'"},
    {"sort", read_sort, "x, axis: int = -1, descending: bool = False", "argsort"},
    {"topk", read_top_k,
     "data, k: int = 1, axis: int = -1, ret_type: str = 'both', largest: bool = True, dtype: dtype = 'int32'"},
    {0},
};
