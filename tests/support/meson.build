unit_tests += [
  'context_test',
  'diagnostic_test',
  'file_test',
]
