unit_tests += [
]
command_tests += [
]
unit_tests += ['target_test', 'math_test', 'vector_test', 'module_test']
unit_helpers += files('lanewise.c')
