sources += files(
  'choice.c',
  'extensions.c',
  'feature_names.c',
  'multiply_add.c',
  'target.c',
  'target_names.c',
  'variants.c',
)
