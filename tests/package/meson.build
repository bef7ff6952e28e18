# So that it is linted.
static_library('package_predict', 'predict.cpp', dependencies: lamina_plugin_dep, build_by_default: false)

test(
  'installed',
  python,
  args: [files('installed.py'), meson.project_source_root(), meson.project_build_root(), is_plain_build.to_string()],
  env: {'CXX': ' '.join(meson.get_compiler('cpp').cmd_array())},
  depends: [lamina_program, package_targets],
  suite: 'package',
  timeout: 900,
)
