if host_machine.cpu_family() == 'x86_64' and host_machine.system() == 'linux'
  command_tests += ['amx_test']
  products += shared_module('emulator', 'machine.c', 'shortcut.c', 'tiles.c', 'vectors.c', name_prefix: '', c_args: ['-D_GNU_SOURCE', '-mavx512bw', '-mavx512vnni'],
    override_options: ['optimization=2', 'b_sanitize=none'], build_by_default: false)
endif
