# Each folder lists its tests by name: NAME.c in unit_tests (see unit.h), NAME.py in command_tests (see command.py).
# One that takes minutes, a large download or root is NAME.py in slow_tests, which only `scripts/test --slow` runs.
# Sources and dependencies that the folder's unit tests share go in unit_helpers and unit_dependencies.
check = dependency('check')
python = find_program('/usr/bin/python3', 'python3') # Debian's, which sees Debian's NumPy
unit_main = static_library('unit', 'unit.c', dependencies: check, include_directories: root, build_by_default: false)
test_environment = {
  'AMPC': meson.project_build_root() / 'ampc',
  'PYTHONPATH': meson.current_source_dir(),
  'PYTHONDONTWRITEBYTECODE': '1',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

foreach folder : ['support', 'ir', 'frontend', 'amp', 'codegen', 'amx', 'driver', 'fuzz', 'properties', 'packaging', 'python']
  unit_tests = []
  unit_helpers = []
  unit_dependencies = []
  command_tests = []
  slow_tests = []
  subdir(folder)
  foreach name : unit_tests
    program = executable((folder / name).underscorify(), folder / name + '.c', unit_helpers, link_whole: unit_main,
      dependencies: [folder == 'driver' ? driver_dependency : core_dependency, check, unit_dependencies], build_by_default: false,
      c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()))
    test(folder / name, program, suite: 'unit', env: test_environment, timeout: 600)
  endforeach
  foreach name : command_tests + slow_tests
    is_slow = name in slow_tests
    test(folder / name, python, args: ['-m', 'unittest', meson.current_source_dir() / folder / name + '.py'],
      workdir: meson.current_source_dir() / folder, suite: is_slow ? 'slow' : 'command', env: test_environment,
      depends: products, timeout: is_slow ? 3600 : 600)
  endforeach
endforeach
