unit_tests += [
  'base64_test',
  'context_test',
  'diagnostic_test',
  'file_test',
]
