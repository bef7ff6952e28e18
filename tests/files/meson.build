foreach name : ['limits', 'masks', 'mixed_precision', 'old_files', 'report', 'saved_forms', 'scores', 'transfer']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach

foreach name : ['generation', 'picture_formats', 'pipes', 'report_scores']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach

foreach name : ['augmentation', 'categories']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach

test('help', python, args: [files('help.py'), lamina_program], depends: snake_plugin, suite: 'files', timeout: 900)
test('rooms', python, args: files('rooms.py', '../../.ci/rooms.py'), suite: 'files')

fetch = executable(
  'fetch',
  'fetch.cpp',
  dependencies: io_dep,
  link_args: caller_link_args,
  kwargs: caller_settings,
)
test('downloads', python, args: [files('downloads.py'), fetch], suite: 'files', timeout: 900)

faults = shared_module('faults', 'faults.cpp', override_options: ['b_sanitize=none'])
foreach name : ['hdf5', 'hub_commands', 'overwriting', 'resume', 'streaming']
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
foreach name : ['data_parallel', 'federated', 'folders', 'kept_runs', 'shares', 'table_columns', 'tables']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
foreach name : ['encoded', 'kept_sources', 'row_independence', 'splits', 'targets', 'texts', 'tokenized']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
foreach name : ['served_inputs', 'server']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
foreach name : ['picture_tables', 'segmentation']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
foreach name : ['large_models', 'loaded_weights', 'model_forms', 'old_weights', 'picture_families', 'pretrained']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach
foreach name : ['column_shaping', 'decoder_families', 'fine_tuning', 'frozen_cache', 'lora', 'quantization', 'next_tokens']
  test(name, python, args: [files(name + '.py'), lamina_program], suite: 'files', timeout: 900)
endforeach

onnx_layers = executable('onnx-layers', 'onnx_layers.cpp', kwargs: example_settings)
foreach name : ['onnx_conformance', 'onnx_models', 'onnx_tables']
  test(name, python, args: [files(name + '.py'), lamina_program], depends: onnx_layers, suite: 'files', timeout: 900)
endforeach
