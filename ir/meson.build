sources += files(
  'attribute.c',
  'evaluate.c',
  'graph.c',
  'lower.c',
  'primitive.c',
  'scalar.c',
  'simplify.c',
  'tensor.c',
  'type.c',
)

subdir('operators')
