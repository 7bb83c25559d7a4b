unit_helpers += files('../relay.c')
unit_tests += [
  'print_test',
  'graph_test',
  'lower_test',
  'tensor_test',
]
command_tests += [
]
