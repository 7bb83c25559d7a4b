command_tests += [
  'build_systems_test',
  'cmake_test',
  'firmware_test',
  'flags_test',
  'includes_test',
  'install_test',
  'manual_test',
  'model_snippets_test',
  'package_test',
  'snippets_test',
  'zephyr_test',
]
slow_tests += ['bazel_test', 'keras_test', 'manual_slow_test', 'new_system_test', 'new_libraries_test']
