if is_plain_build
  test(
    'promise',
    python,
    args: [files('promise.py'), meson.project_build_root()],
    env: {'CXX': ' '.join(meson.get_compiler('cpp').cmd_array())},
    depends: [lamina_program, snake_plugin, package_targets],
    suite: 'releases',
    timeout: 900,
  )
endif
