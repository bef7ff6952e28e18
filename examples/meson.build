digits_example = executable('digits', 'digits.cpp', kwargs: example_settings)
custom_layer_example = executable('custom_layer', 'custom_layer.cpp', kwargs: example_settings)
own_loop_example = executable('own_loop', 'own_loop.cpp', kwargs: example_settings)
prototypes_example = executable('prototypes', 'prototypes.cpp', kwargs: example_settings)
federated_example = executable('federated_fashion', 'federated_fashion.cpp', kwargs: example_settings)
gan_example = executable('gan', 'gan.cpp', kwargs: example_settings)
vae_example = executable('vae', 'vae.cpp', kwargs: example_settings)
getting_started_example = executable('getting_started', 'getting_started.cpp', kwargs: example_settings)
snake_plugin = shared_module('snake', 'plugin/snake.cpp', kwargs: plugin_settings)

# By the page in docs/ that shows each.
manual_examples = {}
foreach page : ['containers', 'control-flow', 'derivatives', 'executors', 'federated', 'functions', 'processes', 'recurrent', 'registries', 'serving']
  name = page.underscorify()
  manual_examples += {page: executable(name, 'manual' / name + '.cpp', kwargs: example_settings)}
endforeach
