project(
  'lamina',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=custom', 'optimization=2', 'debug=false', 'warning_level=2'],
)

# Each library names only those below it, so an include against the arrows does not compile.
subdir('graph')
subdir('layers')
subdir('io')
subdir('training')

# Declared here, so that it is build/lamina.
lamina_program = executable(
  'lamina',
  ['tools/low_memory.cpp', 'tools/main.cpp'],
  dependencies: [lamina_dep, dependency('CLI11', include_type: 'system'), dependency('fmt', include_type: 'system')],
  cpp_args: '-DLAMINA_VERSION="@0@"'.format(meson.project_version()),
  # A plugin may use any part of lamina, also one that the program itself does not.
  link_whole: [graph_library, layers_library, io_library, training_library],
  export_dynamic: true,
)

if get_option('tests')
  executable('overheads', 'tools/bench/overheads.cpp', dependencies: lamina_dep)
  foreach name : ['cliffs', 'inference']
    executable(name, 'tools/bench/@0@.cpp'.format(name), dependencies: lamina_dep)
  endforeach
  keras_table = executable('keras-table', 'tools/keras_table.cpp', dependencies: lamina_dep)
  # tools/fuzz/run builds the fuzzer itself, with clang. This keeps its source compiling.
  static_library(
    'fuzzed_readers',
    'tools/fuzz/readers.cpp',
    include_directories: io_private_include,
    dependencies: io_dep,
    override_options: ['optimization=0'],
  )
  subdir('examples')
  subdir('tests')
endif
