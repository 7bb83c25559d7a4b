unit_helpers += files('../relay.c')
unit_tests += [
  'graph_test',
  'lower_test',
  'tensor_test',
]
command_tests += [
]
