sources += files(
  'import.c',
  'import_math.c',
)

subdir('relay')
subdir('onnx')
subdir('tflite')
