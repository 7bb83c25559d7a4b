/* model.h - a .tflite file as plain structs, with its indices checked and turned into pointers. */
#ifndef AMPC_FRONTEND_TFLITE_MODEL_H
#define AMPC_FRONTEND_TFLITE_MODEL_H

#include "frontend/tflite/flatbuffer.h"
#include "ir/graph.h"

typedef struct ModelTensor {
    const char *name;
    const char *unsupported; /* a phrase for what we cannot do with this tensor, or NULL */
    Type stored;             /* its extents are right for a constant, and otherwise only an example */
    FlatVector signature;    /* if present, the extents with -1 for those that may vary */
    Bytes data;              /* of a constant */
    bool is_variable;        /* state, which an operator updates in place */
    bool is_complex; /* a complex64 result of an operator. It is `unsupported` too, which complex.c overrides. */
    bool is_handle;  /* it names a resource variable, and never has a node */

    /* A quantized element means scale * (element - zero point). There is one pair, or one for each place on an axis. */
    bool is_quantized;
    FlatVector scales, zero_points;
    int64_t quantized_axis;
    int64_t block_size; /* if set, there is instead a scale for each run of so many elements */
    const struct ModelTensor *block_scales;
    int bits; /* 4 for an int4 constant, whose data has been unpacked to int8 */

    /* What the tensor holds at this point of the import. A tensor with no elements has no node. */
    bool is_written;
    Node *node;
    struct Variable *variable; /* that it is, or names */
    Node *dequantized[2]; /* of a constant: as its scales say, and as a hybrid operator reads it (see quantized.c) */
} ModelTensor;

typedef struct {
    ModelTensor **items;
    int count;
} TensorList;

typedef struct {
    const char *name; /* such as CONV_2D, or "CUSTOM (FlexErf)" */
    FlatTable options;
    Bytes custom_options;
    int64_t version;
    TensorList inputs; /* NULL where an optional one is left out */
    TensorList outputs;
} ModelOperator;

typedef struct {
    ModelTensor *tensors;
    ModelOperator *operators; /* in the order that they run */
    int tensor_count, operator_count;
    TensorList inputs, outputs;
    bool is_reached;
    bool initializes; /* it runs once, before the first call */
    bool assigns;     /* it may change a variable */
} Subgraph;

/* A named entry point of the model. */
typedef struct {
    const char *name;
    int subgraph;
} ModelSignature;

typedef struct {
    Flatbuffer file;
    Subgraph *subgraphs; /* entry points, and those that operators call */
    ModelSignature *signatures;
    int subgraph_count, signature_count;
} Model;

/* NULL after a diagnostic. */
Model *tflite_decode(Context *context, Bytes bytes);

/* Gives the diagnostic if a read has found the file damaged. Options are read after decoding. */
bool tflite_check_intact(Context *context, const Model *model);

const Tensor *tflite_constant(Context *context, const ModelTensor *tensor);

const char *tflite_builtin_name(int64_t code); /* NULL if the code is unknown */

#endif
