"""Writes .tflite files: as much of FlatBuffers and of TensorFlow Lite's schema as the tests need."""

import struct

import numpy as np

TYPES = dict(float32=0, float16=1, int32=2, uint8=3, int64=4, bool=6, int16=7, complex64=8, int8=9)

HANDLE = np.array(None)  # what a tensor is like that names a resource variable
TYPES[HANDLE.dtype.name] = 13

# fmt: off
CODES = dict(
    ADD=0, AVERAGE_POOL_2D=1, CONCATENATION=2, CONV_2D=3, DEPTHWISE_CONV_2D=4, DEPTH_TO_SPACE=5, DEQUANTIZE=6,
    EMBEDDING_LOOKUP=7, FLOOR=8, FULLY_CONNECTED=9, L2_NORMALIZATION=11, LOCAL_RESPONSE_NORMALIZATION=13, LOGISTIC=14,
    LSTM=16, MAX_POOL_2D=17, MUL=18, RELU=19, RELU_N1_TO_1=20, RELU6=21, RESHAPE=22, RESIZE_BILINEAR=23, RNN=24,
    SOFTMAX=25, SPACE_TO_DEPTH=26, TANH=28, CUSTOM=32, PAD=34, UNIDIRECTIONAL_SEQUENCE_RNN=35, GATHER=36,
    BATCH_TO_SPACE_ND=37, SPACE_TO_BATCH_ND=38, TRANSPOSE=39, MEAN=40, SUB=41, DIV=42, SQUEEZE=43,
    UNIDIRECTIONAL_SEQUENCE_LSTM=44, STRIDED_SLICE=45, BIDIRECTIONAL_SEQUENCE_RNN=46, EXP=47, TOPK_V2=48, SPLIT=49,
    LOG_SOFTMAX=50, BIDIRECTIONAL_SEQUENCE_LSTM=52, CAST=53, PRELU=54, MAXIMUM=55, ARG_MAX=56, MINIMUM=57, LESS=58,
    NEG=59, PADV2=60, GREATER=61, GREATER_EQUAL=62, LESS_EQUAL=63, SELECT=64, SLICE=65, SIN=66, TRANSPOSE_CONV=67,
    TILE=69, EXPAND_DIMS=70, EQUAL=71, NOT_EQUAL=72, LOG=73, SUM=74, SQRT=75, RSQRT=76, SHAPE=77, POW=78, ARG_MIN=79,
    REDUCE_PROD=81, REDUCE_MAX=82, PACK=83, LOGICAL_OR=84, LOGICAL_AND=86, LOGICAL_NOT=87, UNPACK=88, REDUCE_MIN=89,
    FLOOR_DIV=90, REDUCE_ANY=91, SQUARE=92, ZEROS_LIKE=93, FILL=94, FLOOR_MOD=95, RANGE=96, RESIZE_NEAREST_NEIGHBOR=97,
    LEAKY_RELU=98, SQUARED_DIFFERENCE=99, MIRROR_PAD=100, ABS=101, SPLIT_V=102, CEIL=104, REVERSE_V2=105, ADD_N=106,
    GATHER_ND=107, COS=108, RANK=110, ELU=111, QUANTIZE=114, ROUND=116, HARD_SWISH=117, WHILE=119, SCATTER_ND=122,
    SELECT_V2=123, BATCH_MATMUL=126, CUMSUM=128, BROADCAST_TO=130, CONV_3D=132, REDUCE_ALL=140, CONV_3D_TRANSPOSE=141,
    BROADCAST_ARGS=145, GELU=150, DYNAMIC_UPDATE_SLICE=151, RELU_0_TO_1=152, ATAN2=156, SIGN=158,
    RFFT2D=131, IMAG=133, REAL=134, COMPLEX_ABS=135,
    ONE_HOT=85, UNIQUE=103, IF=118, DENSIFY=124, CALL_ONCE=129, VAR_HANDLE=142, READ_VARIABLE=143, ASSIGN_VARIABLE=144,
)
# fmt: on

# The builtins, their options' place in the union, and its fields. A field is an int32 unless it says that it is a
# byte, a float, a vector or a string. "activation" is short for fused_activation_function.
OPTIONS = {
    name: (union, fields.split())
    for names, union, fields in [
        ("CONV_2D", 1, "padding:b stride_w stride_h activation:b dilation_w_factor dilation_h_factor"),
        (
            "DEPTHWISE_CONV_2D",
            2,
            "padding:b stride_w stride_h depth_multiplier activation:b dilation_w_factor dilation_h_factor",
        ),
        ("AVERAGE_POOL_2D MAX_POOL_2D", 5, "padding:b stride_w stride_h filter_width filter_height activation:b"),
        ("RNN", 7, "activation:b"),
        ("FULLY_CONNECTED", 8, "activation:b weights_format:b keep_num_dims:b"),
        ("SOFTMAX", 9, "beta:f"),
        ("CONCATENATION", 10, "axis activation:b"),
        ("ADD", 11, "activation:b"),
        ("L2_NORMALIZATION", 12, "activation:b"),
        ("LOCAL_RESPONSE_NORMALIZATION", 13, "radius bias:f alpha:f beta:f"),
        ("LSTM", 14, "activation:b cell_clip:f proj_clip:f kernel_type:b"),
        ("RESIZE_BILINEAR", 15, "new_height new_width align_corners:b half_pixel_centers:b"),
        ("RESHAPE", 17, "new_shape:v"),
        ("SPACE_TO_DEPTH", 19, "block_size"),
        ("MUL", 21, "activation:b"),
        ("GATHER", 23, "axis batch_dims"),
        ("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", 27, "keep_dims:b"),
        ("SUB", 28, "activation:b"),
        ("DIV", 29, "activation:b"),
        ("SQUEEZE", 30, "squeeze_dims:v"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", 31, "time_major:b activation:b"),
        ("STRIDED_SLICE", 32, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:b"),
        ("SPLIT", 35, "num_splits"),
        ("CAST", 37, "in_data_type:b out_data_type:b"),
        ("ARG_MAX", 40, "output_type:b"),
        ("TRANSPOSE_CONV", 49, "padding:b stride_w stride_h activation:b"),
        ("SHAPE", 55, "out_type:b"),
        ("ARG_MIN", 57, "output_type:b"),
        ("PACK", 59, "values_count axis"),
        ("ONE_HOT", 61, "axis"),
        ("UNPACK", 64, "num axis"),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", 69, "activation:b cell_clip:f proj_clip:f merge_outputs:b time_major:b"),
        ("BIDIRECTIONAL_SEQUENCE_RNN", 70, "time_major:b activation:b merge_outputs:b"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", 71, "activation:b cell_clip:f proj_clip:f time_major:b"),
        ("RESIZE_NEAREST_NEIGHBOR", 74, "align_corners:b half_pixel_centers:b"),
        ("LEAKY_RELU", 75, "alpha:f"),
        ("MIRROR_PAD", 77, "mode:b"),
        ("SPLIT_V", 79, "num_splits"),
        ("IF", 92, "then_subgraph_index else_subgraph_index"),
        ("WHILE", 93, "cond_subgraph_index body_subgraph_index"),
        ("DEPTH_TO_SPACE", 94, "block_size"),
        ("BATCH_MATMUL", 101, "adj_x:b adj_y:b"),
        ("CUMSUM", 102, "exclusive:b reverse:b"),
        ("CALL_ONCE", 103, "init_subgraph_index"),
        (
            "CONV_3D CONV_3D_TRANSPOSE",
            106,
            "padding:b stride_d stride_w stride_h activation:b dilation_d_factor dilation_w_factor dilation_h_factor",
        ),
        ("VAR_HANDLE", 111, "container:s shared_name:s"),
        ("GELU", 116, "approximate:b"),
    ]
    for name in names.split()
}


def place(out, item):
    """Appends an item and, after it, all that it refers to. Returns its position.

    A dict is a table, by field number; a list is a vector of tables; a NumPy array is a vector and a NumPy scalar
    a number. Every field gets eight bytes, which aligns it whatever its type.
    """
    if isinstance(item, dict):
        fields = {number: value for number, value in item.items() if value is not None}
        slots = [8 + 8 * i if i in fields else 0 for i in range(max(fields, default=-1) + 1)]
        vtable = struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), 8 + 8 * len(slots), *slots)
        out += bytes(-(len(out) + len(vtable)) % 8) + vtable
        start = len(out)
        out += struct.pack("<i", len(vtable)) + bytes(4 + 8 * len(slots))
        children = {start + slots[number]: value for number, value in fields.items()}
    else:
        out += bytes(-(len(out) + 4) % (16 if isinstance(item, bytes) else 8))
        start = len(out)
        body = bytes(4 * len(item)) if isinstance(item, list) else bytes(item)
        out += struct.pack("<I", len(item)) + body + b"\0"
        children = {start + 4 + 4 * i: child for i, child in enumerate(item)} if isinstance(item, list) else {}
    for at, child in children.items():
        encoded = child.tobytes() if isinstance(child, np.generic) else struct.pack("<I", place(out, child) - at)
        out[at : at + len(encoded)] = encoded
    return start


def vector(values, dtype=np.int32):
    return None if values is None else np.array(values, dtype).reshape(-1)


def flex_map(**entries):
    """A FlexBuffer whose slots all have four bytes. A value is an integer, a float or a list of integers."""
    out, keys, values = bytearray(), [], []

    def put(*numbers):
        for number in numbers:
            out.extend(struct.pack("<f" if isinstance(number, float) else "<i", number))

    for key, value in sorted(entries.items()):
        keys.append(len(out))
        out += key.encode().ljust(len(key) // 4 * 4 + 4, b"\0")
        values.append((11, len(out) + 4) if isinstance(value, list) else (3 if isinstance(value, float) else 1, value))
        if isinstance(value, list):
            put(len(value), *value)
    put(len(keys))
    for key in keys:
        put(len(out) - key)
    put(4 * len(keys), 4, len(keys))
    for kind, value in values:
        put(len(out) - value if kind == 11 else value)
    out += bytes(kind << 2 | 2 for kind, _ in values)
    put(5 * len(values))
    return bytes(out) + bytes([9 << 2 | 2, 4])


def options_table(name, options):
    """An option that the schema lacks goes after its last field, as a later schema would put it."""
    if "custom" in options:
        return {5: options["custom"]}
    union, fields = OPTIONS.get(name, (0, []))
    kinds = dict(field.partition(":")[::2] for field in fields)
    kinds |= {option: "" for option in options if option not in kinds}
    makers = {"": np.int32, "b": np.int8, "f": np.float32, "v": vector, "s": str.encode}
    table = {i: makers[kind](options[field]) for i, (field, kind) in enumerate(kinds.items()) if field in options}
    return {3: np.uint8(union), 4: table} if kinds else {}


class Subgraph:
    """A tensor is its index, which the methods return."""

    def __init__(self, model):
        self.model, self.tensors, self.operators, self.inputs, self.outputs = model, [], [], [], []
        model.subgraphs.append(self)

    def tensor(self, like, name=None, buffer=0, scales=None, zero_points=None, axis=0, variable=False, signature=None):
        """Of the shape and type of the array `like`."""
        quantization = {2: vector(scales, np.float32), 3: vector(zero_points, np.int64), 6: np.int32(axis)}
        self.tensors.append(
            {
                0: vector(like.shape),
                1: np.int8(TYPES[like.dtype.name]),
                2: np.uint32(buffer),
                3: (name or f"t{len(self.tensors)}").encode(),
                4: quantization if scales else None,
                5: np.int8(1) if variable else None,
                7: vector(signature),
            }
        )
        return len(self.tensors) - 1

    def input(self, like, name=None, **properties):
        self.inputs.append(self.tensor(like, name, **properties))
        return self.inputs[-1]

    def constant(self, value, **properties):
        self.model.buffers.append({0: value.tobytes()})
        return self.tensor(value, buffer=len(self.model.buffers) - 1, **properties)

    def operator(self, name, inputs, outputs, **options):
        """An input may also be an array, for a constant, or None, for one left out. Returns any first output."""
        inputs = [-1 if x is None else x if isinstance(x, int) else self.constant(x) for x in inputs]
        code = self.model.codes.setdefault(name, len(self.model.codes))
        self.operators.append(
            {0: np.uint32(code), 1: vector(inputs), 2: vector(outputs), **options_table(name, options)}
        )
        return outputs[0] if outputs else None


class Model:
    def __init__(self):
        self.subgraphs, self.buffers, self.codes = [], [{}], {}
        self.signatures = {}  # the number of a subgraph, by name
        self.main = Subgraph(self)

    def encode(self, version=3):
        """An operator that is no builtin is a custom one, of version 2."""
        codes = []
        for name in self.codes:
            code = CODES.get(name, CODES["CUSTOM"])
            custom = {} if name in CODES else {1: name.encode(), 2: np.int32(2)}
            codes.append({0: np.int8(min(code, 127)), 3: np.int32(code), **custom})
        subgraphs = [{0: s.tensors, 1: vector(s.inputs), 2: vector(s.outputs), 3: s.operators} for s in self.subgraphs]
        out = bytearray(b"\0\0\0\0TFL3")
        signatures = [{2: name.encode(), 4: np.uint32(number)} for name, number in self.signatures.items()]
        root = {0: np.uint32(version), 1: codes, 2: subgraphs, 4: self.buffers, 7: signatures or None}
        out[:4] = struct.pack("<I", place(out, root))
        return bytes(out)
