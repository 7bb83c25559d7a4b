unit_tests += [
  'bindings_test',
  'relay_test',
  'tensor_file_test',
]
command_tests += [
]
