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
if is_plain_build
  test('c-api', python, args: [files('c_api.py'), lamina_program, shared_lamina], suite: 'package', timeout: 900)
endif
