sources += files(
)

subdir('relay')
subdir('onnx')
subdir('tflite')
