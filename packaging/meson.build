# What `meson install` adds to the command and the library.
data = get_option('datadir')
runtime_stub_folder = data / 'ampc/runtime_stub'
# Not under libdir, where a project that cross-compiles would not look.
cmake_folder = data / 'cmake/ampc'
manual_folder = data / 'doc/ampc'

prefix = get_option('prefix')
facts = {
  'version': meson.project_version(),
  'bin_folder': prefix / get_option('bindir'),
  'cmake_folder': prefix / cmake_folder,
  'include_folder': prefix / get_option('includedir'),
  'library_folder': prefix / get_option('libdir'),
  'runtime_stub_folder': prefix / runtime_stub_folder,
}

install_headers('../driver/ampc.h')
install_subdir('../runtime_stub', exclude_files: 'stub.h.in', install_dir: runtime_stub_folder, strip_directory: true)
# Only the glue links oneDNN, so ampc builds without it. A wheel cannot know which version its user will have.
if not wheel and compiler.has_header('dnnl.h')
  products += static_library('ampc_dnnl', '../runtime_stub/ampc_dnnl.c', pic: true, install: true)
  products += shared_module('ampc-dnnl', '../runtime_stub/ampc_dnnl.c', name_prefix: '',
    dependencies: [compiler.find_library('dnnl'), dependency('threads')], install: true, install_dir: module_folder)
endif
import('pkgconfig').generate(libampc, description: 'An ahead-of-time compiler for neural networks',
  variables: {'runtime_stub': '${prefix}' / runtime_stub_folder})

foreach name : ['ampc-config.cmake', 'ampc-config-version.cmake']
  configure_file(input: 'cmake' / name + '.in', output: name, configuration: facts, install_dir: cmake_folder)
endforeach
install_data('cmake/ampc-add-model.cmake', 'cmake/compile', 'cmake/probe', install_dir: cmake_folder)

install_subdir('bazel', install_dir: data / 'ampc')
install_subdir('zephyr', install_dir: data / 'ampc')

install_data('completion.bash', rename: 'ampc', install_dir: data / 'bash-completion/completions')
products += custom_target(output: 'ampc.1',
  input: configure_file(input: 'ampc.1.in', output: 'ampc.1.unfilled', configuration: facts),
  command: executable('manual_page', 'manual_page.c', link_with: libampc, include_directories: root),
  feed: true, capture: true, install: true, install_dir: get_option('mandir') / 'man1')
install_symlink('ampc-flags.1', pointing_to: 'ampc.1', install_dir: get_option('mandir') / 'man1')

install_data('../README.md', '../CHANGELOG.md', '../CONTRIBUTING.md', install_dir: manual_folder)
install_subdir('../docs', install_dir: manual_folder)
# Less the script that needs a checkout, and what the manual's commands build among the examples.
install_subdir('../examples', exclude_files: 'firmware/run', exclude_directories: ['make/build', 'main_loop/build'],
  install_dir: manual_folder)
