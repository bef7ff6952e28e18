project(
  'lamina',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=custom', 'optimization=2', 'debug=false', 'warning_level=2'],
)

# A parent project's settings would hold here too, and meson's default is a debug build in the compiler's own dialect.
library_options = []
if meson.is_subproject()
  library_options = ['cpp_std=c++20', 'optimization=2', 'debug=false', 'b_lto=false']
endif
# A source includes a thousand times its own length, so the sources of a batch are compiled as one file.
hot_options = library_options + (get_option('batches') ? ['unity=on', 'unity_size=64'] : ['unity=off'])
# Code that traces gains too little from -O2 to pay for its compile time, and code that runs once too little from -O1.
is_optimized = meson.is_subproject() or get_option('optimization') in ['2', '3']
batch_options = hot_options + (is_optimized ? ['optimization=1'] : [])
cold_options = hot_options + (is_optimized ? ['optimization=g'] : [])
library_args = get_option('library_args')

if meson.get_compiler('cpp').get_id() == 'gcc'
  # g++ takes the sources of a batch for headers, in which a private type as a member would be a mistake.
  add_project_arguments('-Wno-subobject-linkage', language: 'cpp')
  # Collecting its garbage takes a tenth of g++'s time, so it does not begin below 640 MiB.
  add_project_arguments('--param=ggc-min-heapsize=655360', language: 'cpp')
endif

# Each library names only those below it, so an include against the arrows does not compile.
subdir('graph')
subdir('layers')
subdir('io')
subdir('training')
lamina_libraries = [graph_library, layers_library, io_library, training_library]

# The installed libraries are made from plain machine code.
is_plain_build = get_option('b_sanitize') == 'none' and (meson.is_subproject() or not get_option('b_lto'))

if meson.is_subproject()
  linked_dep = lamina_dep
  if is_plain_build and get_option('default_library') != 'static'
    subdir('tools/package')
    linked_dep = declare_dependency(link_with: shared_lamina, dependencies: lamina_plugin_dep)
  endif
  # The headers need C++20 in the parent's own sources too. A later dialect is left alone.
  is_later = meson.get_compiler('cpp').compiles('static_assert(__cplusplus > 202002L);', name: 'later than C++20')
  dialect_args = is_later ? [] : ['-std=c++20']
  meson.override_dependency('lamina', declare_dependency(dependencies: linked_dep, compile_args: dialect_args))
  subdir_done()
endif

program_objects = static_library(
  'program',
  ['tools/conversion.cpp', 'tools/generate.cpp', 'tools/low_memory.cpp', 'tools/main.cpp', 'tools/serve.cpp', 'tools/streams.cpp', 'tools/version.cpp'],
  dependencies: [lamina_plugin_dep, dependency('CLI11', include_type: 'system'), dependency('fmt', include_type: 'system')],
  cpp_args: ['-DLAMINA_VERSION="@0@"'.format(meson.project_version()), library_args],
  # It only parses arguments, and CLI11 takes long to optimize.
  override_options: ['optimization=0'],
)
# Declared here, so that it is build/lamina.
lamina_program = executable(
  'lamina',
  # A plugin may use any part of lamina, also one that the program itself does not. The linker keeps the first copy of
  # each inline function, so the unoptimized objects come last.
  link_whole: lamina_libraries + program_objects,
  link_language: 'cpp',
  export_dynamic: true,
  # The sanitizers' tables need over a million relocations at each start of a position-independent program.
  link_args: get_option('b_sanitize').contains('address') ? ['-no-pie'] : [],
  install: true,
)

package_targets = []
if is_plain_build
  subdir('tools/package')
else
  message('With sanitizers or b_lto, `meson install` gives no libraries, headers or manual.')
endif

if get_option('tests')
  # Tests and examples spend their time in the libraries, so they are not optimized. Under ASan they are not instrumented
  # either: their objects are then those of the plain build, which ccache has.
  caller_options = []
  caller_link_args = []
  if get_option('b_sanitize').contains('address')
    caller_options = ['b_sanitize=none']
    caller_link_args = ['-fsanitize=' + get_option('b_sanitize')]
  endif
  caller_settings = {
    'override_options': caller_options + ['optimization=0'],
    # The linker may take an inline function from here in the place of a library's, so it must have the same checks.
    'cpp_args': '-D_GLIBCXX_ASSERTIONS',
  }
  example_settings = caller_settings + {'dependencies': lamina_dep, 'link_args': caller_link_args}
  plugin_settings = caller_settings + {'dependencies': lamina_plugin_dep, 'name_prefix': ''}
  foreach name : ['cliffs', 'generation', 'inference', 'overheads', 'products']
    executable(
      name,
      'tools/bench/@0@.cpp'.format(name),
      include_directories: training_private_include,
      dependencies: lamina_dep,
      link_args: caller_link_args,
      override_options: caller_options + ['optimization=2'],
    )
  endforeach
  # For tools/cuda/pack-check.
  executable(
    'lamina-commands',
    'tools/cuda/commands.cpp',
    link_whole: lamina_libraries + program_objects,
    link_args: '-Wl,--wrap=main',
    build_by_default: false,
  )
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
