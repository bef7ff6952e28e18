# On x86-64 that leaves AVX-512, AVX2 and the portable baseline. Tiles need a vector length known when compiling.
highway_dep = declare_dependency(
  dependencies: dependency('libhwy', include_type: 'system'),
  compile_args: ['-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)'],
)
tbb_dep = dependency('tbb', include_type: 'system')

graph_libraries += static_library(
  'lamina_cpu',
  files(
    'arrange.cpp',
    'attention.cpp',
    'bands.cpp',
    'batch_norm.cpp',
    'chain.cpp',
    'chain_kernel.cpp',
    'conv.cpp',
    'conv_kernel_grad.cpp',
    'correlation.cpp',
    'cpu_quota.cpp',
    'depthwise.cpp',
    'elementwise.cpp',
    'fused_ops.cpp',
    'kernels.cpp',
    'layer_norm.cpp',
    'matmul.cpp',
    'moments.cpp',
    'normalization_rules.cpp',
    'optimizer.cpp',
    'packed_weights.cpp',
    'picture.cpp',
    'pool.cpp',
    'product_rules.cpp',
    'random.cpp',
    'recurrence.cpp',
    'reduce.cpp',
    'rewrite_rules.cpp',
    'simd/depthwise.cpp',
    'simd/elementwise.cpp',
    'simd/gates.cpp',
    'simd/gemm.cpp',
    'simd/normalize.cpp',
    'simd/pack.cpp',
    'simd/reduce.cpp',
    'simd/winograd.cpp',
    'softmax.cpp',
    'threads.cpp',
    'walk.cpp',
    'winograd.cpp',
    'winograd_kernel_grad.cpp',
    'winograd_tiles.cpp',
  ),
  include_directories: [graph_include, graph_private_include],
  dependencies: [highway_dep, tbb_dep],
  # A multiply-add is fused only where the code says so, which keeps the bits alike on all paths through a kernel.
  # The other flags let plain loops be vectorized at -O2.
  cpp_args: ['-ffp-contract=off', '-fno-math-errno', '-ftree-vectorize'],
)
graph_private_deps += [highway_dep, tbb_dep]
