/* complex.c - the Fourier transform of tf.signal, and the builtins that lead from its complex result back to floats.
 * The node of a complex tensor has one more axis, the last, which holds the real part and then the imaginary one. */
#include "frontend/tflite/builtin.h"

#include "support/integer.h"

static Node *transform(Importer *importer, Node *x, int64_t length, int64_t bins) {
    if (!x) return NULL;
    int axis = x->type.rank - 2;
    x = import_pad(importer, x, axis, 0, length - x->type.shape[axis], 0);
    return import_call(importer, "fourier", OPERANDS(x), WITH({"bins", INTEGER(bins)}));
}

/* The converter writes a transform along one axis as this with a height of 1. */
static Node *build_real_transform(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0];
    int rank = x->type.rank;
    const int64_t *lengths = tflite_integers(operation, 1, 2);
    if (!lengths) return NULL;
    if (rank < 2 || minimum(lengths[0], lengths[1]) < 1)
        return import_error(importer, "RFFT2D needs two axes, and a length of at least 1 for each");
    x = transform(importer, import_insert_axis(importer, x, rank), lengths[1], lengths[1] / 2 + 1);
    if (!x || (lengths[0] == 1 && x->type.shape[rank - 2] == 1)) return x;
    x = transform(importer, import_move_axis(importer, x, rank - 2, rank - 1), lengths[0], lengths[0]);
    return import_move_axis(importer, x, rank - 1, rank - 2);
}

static Node *part_of(Importer *importer, Node *x, int part) {
    return tflite_select(importer, x, x->type.rank - 1, part);
}

static Node *build_part(Operation *operation) {
    return part_of(operation->importer, operation->inputs[0], operation->builtin->variant);
}

static Node *build_magnitude(Operation *operation) {
    Importer *importer = operation->importer;
    Node *real = import_square(importer, part_of(importer, operation->inputs[0], 0));
    Node *imaginary = import_square(importer, part_of(importer, operation->inputs[0], 1));
    return import_unary(importer, "sqrt", import_binary(importer, "add", real, imaginary));
}

static bool starts_complex(TensorList list) {
    return list.count && list.items[0] && list.items[0]->is_complex;
}

bool tflite_fits_complex(const Builtin *builtin, const ModelOperator *op) {
    ComplexUse use =
        (starts_complex(op->inputs) ? COMPLEX_INPUT : 0) | (starts_complex(op->outputs) ? COMPLEX_OUTPUT : 0);
    return use && use == builtin->complex_use;
}

/* The row's function says what shape the real parts would get. */
Node *tflite_reshape_complex(Operation *operation) {
    Node *whole = operation->inputs[0];
    operation->inputs[0] = part_of(operation->importer, whole, 0);
    const Node *part = operation->inputs[0] ? operation->builtin->build(operation) : NULL;
    if (!part) return NULL;
    Type type = part->type;
    if (type.rank == MAX_RANK) return import_error(operation->importer, "the complex result has too many axes");
    type.shape[type.rank++] = 2;
    return import_reshape(operation->importer, whole, type.rank, type.shape);
}

const Builtin tflite_complex[] = {
    {"COMPLEX_ABS", 1, build_magnitude, .complex_use = COMPLEX_INPUT},
    {"IMAG", 1, build_part, .variant = 1, .complex_use = COMPLEX_INPUT},
    {"REAL", 1, build_part, .complex_use = COMPLEX_INPUT},
    {"RFFT2D", 2, build_real_transform, .complex_use = COMPLEX_OUTPUT},
    {0},
};
