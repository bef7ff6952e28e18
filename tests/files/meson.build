foreach name : ['limits', 'mixed_precision', 'old_files', 'report', 'saved_forms', 'transfer']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach

test('help', python, args: [files('help.py'), lamina_program], depends: snake_plugin, suite: 'files', timeout: 900)

faults = shared_module('faults', 'faults.cpp', override_options: ['b_sanitize=none'])
foreach name : ['resume', 'streaming']
  test(
    name,
    python,
    args: [files(name + '.py'), lamina_program],
    env: {'FAULTS': faults.full_path()},
    depends: faults,
    suite: 'files',
    timeout: 900,
  )
endforeach
foreach name : ['data_parallel', 'federated', 'folders', 'kept_runs', 'tables']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
