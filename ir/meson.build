sources += files(
)

subdir('operators')
