project(
  'lamina',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=custom', 'optimization=2', 'debug=false', 'warning_level=2'],
)

# Each library names only those below it, so an include against the arrows does not compile.
subdir('graph')
subdir('io')

if get_option('tests')
  subdir('tests')
endif
