sources += files(
  'bindings.c',
  'import.c',
  'import_attention.c',
  'import_control.c',
  'import_einsum.c',
  'import_lengths.c',
  'import_math.c',
  'import_quantized.c',
  'selection.c',
  'state.c',
  'tensor_file.c',
  'tensor_formats/npy.c',
  'tensor_formats/npz.c',
  'tensor_formats/params.c',
  'tensor_formats/safetensors.c',
)

subdir('relay')
subdir('relax')
subdir('onnx')
subdir('tflite')
