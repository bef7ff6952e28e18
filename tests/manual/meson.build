foreach page, example : manual_examples
  test(page, python, args: [files('example.py'), page, example], suite: 'manual')
endforeach
test('links', python, args: files('links.py'), suite: 'manual')
test('generated', python, args: [files('../../tools/reference/write.py'), '--check', lamina_program], suite: 'manual')

# Other tests take the same commands through the sanitizers.
if get_option('b_sanitize') == 'none'
  test(
    'getting-started',
    python,
    args: [files('getting_started.py'), lamina_program, getting_started_example],
    suite: 'manual',
    timeout: 300,
  )
  test('classifier-guides', python, args: [files('classifier_guides.py'), lamina_program], suite: 'manual', timeout: 300)
  test('http-server', python, args: [files('http_server.py'), lamina_program], suite: 'manual', timeout: 300)
  test(
    'blocks',
    python,
    args: [files('blocks.py'), meson.project_build_root(), manual_examples.keys()],
    env: {'CXX': ' '.join(meson.get_compiler('cpp').cmd_array())},
    depends: [lamina_program, snake_plugin],
    suite: 'manual',
    timeout: 900,
  )
endif
