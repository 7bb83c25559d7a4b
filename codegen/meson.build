sources += files(
)

subdir('emit')
