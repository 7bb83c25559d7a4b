sources += files(
  'attribute.c',
  'evaluate.c',
  'graph.c',
  'lower.c',
  'primitive.c',
  'scalar.c',
  'simplify.c',
  'tensor.c',
  'tvm_tensor.c',
  'type.c',
)

subdir('operators')
