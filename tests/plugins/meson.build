test_sources += files('plugin_test.cpp')

test_plugins = [snake_plugin]
foreach name : ['failing', 'ids', 'no_entry']
  test_plugins += shared_module(name, name + '.cpp', kwargs: plugin_settings)
endforeach
