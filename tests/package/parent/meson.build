# A user's project, with settings that lamina's own sources must not take on. subproject.py builds it.
project('user', 'cpp', default_options: ['buildtype=debug', 'cpp_std=c++17'])

lamina = dependency('lamina')
foreach name : ['digits', 'custom_layer']
  executable(name, name + '.cpp', dependencies: lamina)
endforeach
