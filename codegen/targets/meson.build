sources += files(
  'extensions.c',
  'multiply_add.c',
  'target.c',
  'target_names.c',
  'variants.c',
)
