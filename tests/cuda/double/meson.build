cuda_double = shared_module(
  'cuda_double',
  'attention.cpp',
  'controls.cpp',
  'convolution.cpp',
  'cublas.cpp',
  'cudnn.cpp',
  'driver.cpp',
  'kernel_files.cpp',
  'machine.cpp',
  'module.cpp',
  'nccl.cpp',
  'nvrtc.cpp',
  include_directories: [graph_include, graph_private_include],
  dependencies: cuda_dep,
  cpp_args: ['-DLAMINA_SHIM="@0@"'.format(meson.current_source_dir() / 'shim.h'), library_args],
)

cuda_double_folder = meson.current_build_dir()
foreach name : ['libcuda.so.1', 'libnvrtc.so.13', 'libcublasLt.so.13', 'libcudnn.so.9', 'libnccl.so.2']
  cuda_double_names += custom_target(
    input: cuda_double,
    output: name,
    command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach
