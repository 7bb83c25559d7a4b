unit_tests += [
]
command_tests += [
]
