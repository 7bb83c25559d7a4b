# The digit classifier as a program, or with --cross-file cortex-m4.ini as firmware.
project('classify', 'c', meson_version: '>=0.60')

# Meson cannot read back add_project_arguments(), so a project that gives -m flags there passes them here too.
compile_command = meson.get_compiler('c').cmd_array() + get_option('c_args')
ampc_flags = find_program('ampc-flags', native: true)
options = run_command(ampc_flags, compile_command, check: true).stdout().split()

if host_machine.system() == 'none'
  options += ['--precision=fp16', '--narrow-io', '--max-ram=16K', '--max-flash=64K']
  sources = ['../firmware/main.c', '../firmware/board.c']
  link_args = ['-Wl,--gc-sections', '-T' + meson.current_source_dir() / '../firmware/firmware.ld', '-lgcc']
else
  sources = ['../digits/main.c']
  link_args = []
endif

digits = custom_target(
  input: ['../digits/digits.ir', '../digits/digits.safetensors', '../digits/policy.json'],
  output: ['digits.o', 'digits.h'],
  depfile: 'digits.d',
  command: [find_program('ampc', native: true), '@INPUT0@', '--weights', '@INPUT1@', '--policy', '@INPUT2@', options,
    '-o', '@OUTPUT0@', '--depfile', '@DEPFILE@'])

executable('classify', sources, digits, link_args: link_args)
