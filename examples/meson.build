digits_example = executable('digits', 'digits.cpp', dependencies: lamina_dep)
custom_layer_example = executable('custom_layer', 'custom_layer.cpp', dependencies: lamina_dep)
snake_plugin = shared_module('snake', 'plugin/snake.cpp', name_prefix: '', dependencies: lamina_plugin_dep)
