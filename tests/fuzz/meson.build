unit_tests += ['seeds_test']
unit_helpers += files('targets.c')

# Built by scripts/fuzz.
executable('fuzzer', 'main.c', unit_helpers, dependencies: core_dependency, link_args: '-fsanitize=fuzzer',
  build_by_default: false)
