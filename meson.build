project('ampc', 'c', version: '0.1.0', meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

compiler = meson.get_compiler('c')
# No contraction: folded constants must not depend on the machine that built the compiler.
add_project_arguments('-D_XOPEN_SOURCE=700', '-ffp-contract=off', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-Wno-missing-field-initializers', language: 'c')

# Meson's own LLVM dependency demands a C++ compiler.
wheel = get_option('wheel')
llvm_config = find_program(get_option('llvm_config'), version: '>=19')
llvm_folder = run_command(llvm_config, '--libdir', check: true).stdout().strip()
llvm_libraries = run_command(llvm_config, wheel ? '--link-static' : '--link-shared', '--ldflags', '--libs', '--system-libs',
  'all-targets', 'orcjit', 'passes', check: true).stdout().split()
# python/build_hook.py reads linked.d.
static_linking = ['-l:libstdc++.a', '-Wl,--gc-sections', '-Wl,--dependency-file=linked.d']
# The loader finds the system's own LLVM, and a Debian package must have no path to it.
shared_linking = llvm_folder.startswith('/usr/lib') ? [] : ['-Wl,-rpath,' + llvm_folder]
llvm = declare_dependency(
  compile_args: ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()],
  link_args: llvm_libraries + (wheel ? static_linking : shared_linking))

dependencies = [llvm, dependency('libcjson'), dependency('libzip'), dependency('libprotobuf-c'), dependency('threads'),
  compiler.find_library('m'), dependency('dl')]
root = include_directories('.')

sources = []
foreach folder : ['support', 'ir', 'frontend', 'amp', 'codegen']
  subdir(folder)
endforeach

core = static_library('ampc_core', sources, dependencies: dependencies, include_directories: root,
  gnu_symbol_visibility: 'hidden', pic: true)
core_dependency = declare_dependency(link_with: core, dependencies: dependencies, include_directories: root)

subdir('driver')

# Where the command and the library find the module that runs offloaded code; see driver/offload_glue.c.
module_folder = get_option('libdir') / 'ampc'
exports = meson.current_source_dir() / 'packaging/libampc.map'
# A wheel cannot hold the symbolic links that go with a version.
libampc = shared_library('ampc', wheel ? 'packaging/arc4random.c' : [], link_whole: driver, dependencies: core_dependency,
  link_args: '-Wl,--version-script=' + exports, link_depends: exports, install: true,
  build_rpath: '$ORIGIN/packaging', install_rpath: '$ORIGIN/ampc', kwargs: wheel ? {} : {'version': meson.project_version()})
# The command has the library built in, so that it runs from wherever it is copied. In a wheel that would be a second LLVM.
ampc = executable('ampc', command_sources, include_directories: root, install: true,
  kwargs: wheel ? {'link_with': libampc} : {'dependencies': driver_dependency}, build_rpath: '$ORIGIN/packaging',
  install_rpath: '$ORIGIN/..' / (wheel ? get_option('libdir') : module_folder))
ampc_flags = import('fs').copyfile('packaging/ampc-flags', install: true, install_dir: get_option('bindir'))
products = [ampc, libampc, ampc_flags]

subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
