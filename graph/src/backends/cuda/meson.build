# Only the toolkit's headers are needed. Its libraries are loaded when the device is first asked for.
cuda_dep = dependency('', required: false)
if not get_option('cuda').disabled()
  nvcc = find_program('nvcc', required: false)
  folders = ['/usr/local/cuda/include', '/opt/cuda/include', '/usr/include']
  if nvcc.found()
    folders = [import('fs').parent(import('fs').parent(nvcc.full_path())) / 'include'] + folders
  endif
  if get_option('gpu_headers') != ''
    folders = [get_option('gpu_headers')]
  endif
  probe = '''
    #include <cublasLt.h>
    #include <cuda.h>
    #include <cudnn.h>
    #include <nvrtc.h>
    static_assert(CUDA_VERSION >= 13000 && CUDNN_MAJOR == 9 && CUDNN_MINOR >= 8);
  '''
  foreach folder : folders
    # Naming the compiler's own folder again would break #include_next.
    arguments = folder == '/usr/include' ? [] : ['-isystem', folder]
    if meson.get_compiler('cpp').compiles(probe, args: arguments, name: 'CUDA 13 and cuDNN 9 in ' + folder)
      cuda_dep = declare_dependency(compile_args: arguments)
      break
    endif
  endforeach
  if get_option('cuda').enabled() and not cuda_dep.found()
    error('The headers of CUDA 13 and cuDNN 9.8 or later were not found. Name their folder with -Dgpu_headers=.')
  endif
endif

cuda_sources = files('absent.cpp')
if cuda_dep.found()
  # So that it is compiled and linted in this build too.
  static_library(
    'lamina_cuda_absent',
    cuda_sources,
    include_directories: [graph_include, graph_private_include],
    override_options: library_options,
  )
  # Each file comes after those that it includes.
  cuda_kernel_files = files(
    'kernels/prelude.h',
    'kernels/elementwise.h',
    'kernels/loop.h',
    'kernels/reduce.h',
    '../../ops/text_hashes.h',
    'kernels/hash.h',
    'kernels/matmul.h',
    'kernels/picture.h',
    'kernels/recurrence.h',
    'kernels/sort.h',
    'kernels/scatter.h',
    'kernels/softmax.h',
    'kernels/window.h',
  )
  cuda_sources = [
    custom_target(
      input: cuda_kernel_files,
      output: 'kernel_text.inc',
      command: [find_program('embed.sh'), '@INPUT@'],
      capture: true,
    ),
    files(
      'api.cpp',
      'attention.cpp',
      'attention_graph.cpp',
      'attention_tiles.cpp',
      'compiler.cpp',
      'cublas.cpp',
      'cudnn.cpp',
      'cudnn_attention.cpp',
      'cudnn_plan.cpp',
      'declined.cpp',
      'decompositions.cpp',
      'device.cpp',
      'disk_cache.cpp',
      'element_source.cpp',
      'expressions.cpp',
      'few_channels.cpp',
      'fused_calls.cpp',
      'fused_source.cpp',
      'fusible_ops.cpp',
      'fusion.cpp',
      'kernel_time.cpp',
      'kernels.cpp',
      'launch.cpp',
      'library.cpp',
      'lowering.cpp',
      'nccl_api.cpp',
      'overlap.cpp',
      'peers.cpp',
      'picture.cpp',
      'products.cpp',
      'recurrence.cpp',
      'runner.cpp',
      'scatter.cpp',
      'settings.cpp',
      'source.cpp',
      'terms.cpp',
      'window.cpp',
    ),
  ]
endif

graph_objects += static_library(
  'lamina_cuda',
  cuda_sources,
  include_directories: [graph_include, graph_private_include],
  dependencies: [cuda_dep, tbb_dep, dependency('fmt', include_type: 'system')],
  cpp_args: library_args,
  pic: true,
  # The host only plans here. Its steady steps are replayed by the driver.
  override_options: batch_options,
).extract_all_objects(recursive: false)
