unit_tests += [
  'bindings_test',
  'relay_test',
  'tensor_file_test',
  'onnx_manual_test',
]
command_tests += [
  'onnx_conformance_test',
  'onnx_test',
]
