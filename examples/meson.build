digits_example = executable('digits', 'digits.cpp', dependencies: lamina_dep)
custom_layer_example = executable('custom_layer', 'custom_layer.cpp', dependencies: lamina_dep)
federated_example = executable('federated_fashion', 'federated_fashion.cpp', dependencies: lamina_dep)
gan_example = executable('gan', 'gan.cpp', dependencies: lamina_dep)
vae_example = executable('vae', 'vae.cpp', dependencies: lamina_dep)
snake_plugin = shared_module('snake', 'plugin/snake.cpp', name_prefix: '', dependencies: lamina_plugin_dep)

# By the page in docs/ that shows each.
manual_examples = {}
foreach page : ['containers', 'control-flow', 'derivatives', 'executors', 'federated', 'functions', 'processes', 'recurrent', 'registries', 'serving']
  name = page.underscorify()
  manual_examples += {page: executable(name, 'manual' / name + '.cpp', dependencies: lamina_dep)}
endforeach
