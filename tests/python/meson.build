command_tests += ['module_test']
