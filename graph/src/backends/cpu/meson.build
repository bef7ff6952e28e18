# On x86-64 that leaves AVX-512, AVX2 and the portable baseline. Tiles need a vector length known when compiling.
highway_dep = declare_dependency(
  dependencies: dependency('libhwy', include_type: 'system'),
  compile_args: ['-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)'],
)
tbb_dep = dependency('tbb', include_type: 'system')

cpu_batches = {
  'convolutions': files(
    'bands.cpp',
    'conv.cpp',
    'conv_kernel_grad.cpp',
    'convolver.cpp',
    'correlation.cpp',
    'depthwise.cpp',
    'winograd.cpp',
    'winograd_kernel_grad.cpp',
    'winograd_tiles.cpp',
  ),
  'kernels': files(
    'arrange.cpp',
    'attention.cpp',
    'batch_norm.cpp',
    'chain_kernel.cpp',
    'elementwise.cpp',
    'gathered_matmul_kernel.cpp',
    'matmul.cpp',
    'moments.cpp',
    'packed_weights.cpp',
    'picture.cpp',
    'recurrence.cpp',
    'reduce.cpp',
    'sparse_product.cpp',
    'threads.cpp',
    'walk.cpp',
  ),
  'rules': files(
    'chain.cpp',
    'fused_ops.cpp',
    'gathered_matmul.cpp',
    'kernels.cpp',
    'normalization_rules.cpp',
    'product_rules.cpp',
    'rewrite_rules.cpp',
    'skip_zeros.cpp',
  ),
  # Highway includes each of these once for each instruction set, so they cannot be joined.
  'simd': files(
    'layer_norm.cpp',
    'optimizer.cpp',
    'pool.cpp',
    'random.cpp',
    'simd/depthwise.cpp',
    'simd/elementwise.cpp',
    'simd/gates.cpp',
    'simd/gemm.cpp',
    'simd/instruction_set.cpp',
    'simd/normalize.cpp',
    'simd/pack.cpp',
    'simd/reduce.cpp',
    'simd/sparse_gemm.cpp',
    'simd/winograd.cpp',
    'softmax.cpp',
  ),
}
cpu_options = {'rules': batch_options, 'simd': library_options + ['unity=off']}
foreach name, sources : cpu_batches
  graph_objects += static_library(
    'cpu_' + name,
    sources,
    include_directories: [graph_include, graph_private_include],
    dependencies: [highway_dep, tbb_dep],
    # A multiply-add is fused only where the code says so, which keeps the bits alike on all paths through a kernel.
    # The other flags let plain loops be vectorized at -O2.
    cpp_args: ['-ffp-contract=off', '-fno-math-errno', '-ftree-vectorize'],
    pic: true,
    override_options: cpu_options.get(name, hot_options),
  ).extract_all_objects(recursive: false)
endforeach
graph_private_deps += [highway_dep, tbb_dep]
