unit_tests += [
  'identifier_test',
  'library_test',
]
command_tests += [
  'lengths_test',
  'outputs_test',
  'pool_test',
  'report_test',
  'run_test',
  'shared_library_test',
  'selection_test',
  'stepping_test',
  'streaming_test',
  'stub_test',
  'usage_test',
  'weights_file_test',
]
