unit_tests += [
  'bindings_test',
  'relax_test',
  'relay_test',
  'tensor_file_test',
  'importing_manual_test',
]
command_tests += [
  'bad_index_test',
  'numpy_test',
  'onnx_conformance_test',
  'onnx_control_test',
  'onnx_domain_test',
  'onnx_operators_test',
  'onnx_test',
  'quantized_onnx_test',
  'quantized_relay_test',
  'quantized_tflite_test',
  'relax_values_test',
  'tflite_control_test',
  'tflite_test',
]
