unit_tests += ['target_test', 'math_test', 'vector_test', 'module_test', 'verify_test', 'plan_verify_test']
unit_helpers += files('lanewise.c', '../relay.c')
command_tests += ['kernel_test', 'attention_test', 'fusion_test', 'numbers_test', 'integer_test', 'quantized_test', 'scaled_weights_test', 'narrow_test', 'plan_test', 'shared_weights_test', 'thrift_test', 'architecture_test', 'board_test', 'cpu_test', 'variants_test', 'float16_sums_test', 'offload_test']
products += executable('reference', 'reference.c', dependencies: core_dependency, build_by_default: false)
command_tests += ['platform_test', 'system_test', 'cpu_names_test']
products += executable('resolve', 'resolve.c', dependencies: core_dependency, build_by_default: false)
slow_tests += ['wine_test', 'every_cpu_name_test', 'every_platform_test']
