sources += files(
  'comparison.c',
  'plan.c',
  'policy.c',
  'policy_file.c',
  'probe.c',
  'rewrite.c',
  'search.c',
  'tally.c',
)
