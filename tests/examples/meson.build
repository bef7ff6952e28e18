foreach name, example : {'digits': digits_example, 'custom_layer': custom_layer_example}
  test(name, python, args: [files('check.py'), lamina_program, example], suite: 'examples', timeout: 900)
endforeach
sample_flags = get_option('b_sanitize') == 'none' ? [] : ['--few-steps']
foreach name, example : {'gan': gan_example, 'vae': vae_example}
  test(name, python, args: [files('samples.py'), example, sample_flags], suite: 'examples', timeout: 900)
endforeach
if get_option('b_sanitize') == 'none'
  foreach page, example : {'custom-layer': prototypes_example, 'own-loop': own_loop_example}
    test(page, python, args: [files('cpp_guides.py'), page, example], suite: 'examples', timeout: 900)
  endforeach
endif
test('federated_fashion', python, args: [files('federated_fashion.py'), federated_example, sample_flags], suite: 'examples', timeout: 900)
test('own-data', python, args: [files('own_data.py'), lamina_program, meson.project_source_root()], suite: 'examples', timeout: 900)
test('segmentation-guide', python, args: [files('segmentation_guide.py'), lamina_program, sample_flags], suite: 'examples', timeout: 900)
test('forecast-guide', python, args: [files('forecast_guide.py'), lamina_program, sample_flags], suite: 'examples', timeout: 900)
test('table-guide', python, args: [files('table_guide.py'), lamina_program], suite: 'examples', timeout: 900)
