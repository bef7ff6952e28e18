foreach name, example : {'digits': digits_example, 'custom_layer': custom_layer_example}
  test(name, python, args: [files('check.py'), lamina_program, example], suite: 'examples', timeout: 900)
endforeach
