sources += files(
  'policy.c',
  'policy_file.c',
  'rewrite.c',
)
