# On x86-64 that leaves AVX-512, AVX2 and the portable baseline. Tiles need a vector length known when compiling.
highway_dep = declare_dependency(
  dependencies: dependency('libhwy', include_type: 'system'),
  compile_args: ['-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)'],
)
tbb_dep = dependency('tbb', include_type: 'system')

cpu_batches = {
  'kernels': files(
    'conv/bands.cpp',
    'conv/conv.cpp',
    'conv/conv_kernel_grad.cpp',
    'conv/convolver.cpp',
    'conv/correlation.cpp',
    'conv/depthwise.cpp',
    'conv/kernel_grad_product.cpp',
    'conv/paired_conv.cpp',
    'conv/patches.cpp',
    'conv/picture.cpp',
    'conv/winograd.cpp',
    'conv/winograd_kernel_grad.cpp',
    'conv/winograd_tiles.cpp',
    'elementwise/arrange.cpp',
    'elementwise/chain_kernel.cpp',
    'elementwise/elementwise.cpp',
    'elementwise/reduce.cpp',
    'elementwise/sparse_step.cpp',
    'norm/batch_norm.cpp',
    'norm/moments.cpp',
    'runtime/threads.cpp',
    'runtime/walk.cpp',
    'sequence/attention.cpp',
    'sequence/attention_masks.cpp',
    'sequence/attention_plan.cpp',
  ),
  'live_rows': files(
    'live_rows/demand.cpp',
    'live_rows/pack_live_rows.cpp',
    'live_rows/packed_ops.cpp',
    'live_rows/row_form.cpp',
    'live_rows/row_masks.cpp',
    'live_rows/row_set.cpp',
    'live_rows/stop_at_live_rows.cpp',
    'live_rows/support.cpp',
  ),
  'products': files(
    'live_rows/packed_kernels.cpp',
    'conv/sparse_product.cpp',
    'matmul/direct_product.cpp',
    'matmul/gathered_matmul_kernel.cpp',
    'matmul/matmul.cpp',
    'matmul/packed_weights.cpp',
    'matmul/paired_product.cpp',
    'sequence/recurrence.cpp',
    'sequence/step_product.cpp',
  ),
  'rules': files(
    'backend.cpp',
    'conv/skip_zeros.cpp',
    'rules/chain.cpp',
    'rules/fused_ops.cpp',
    'rules/gathered_matmul.cpp',
    'rules/lean_recurrence.cpp',
    'rules/normalization_rules.cpp',
    'rules/packed_attention.cpp',
    'rules/padding_rules.cpp',
    'rules/product_rules.cpp',
  ),
  # Highway includes each of these once for each instruction set, so they cannot be joined.
  'simd': files(
    'conv/pool.cpp',
    'elementwise/optimizer.cpp',
    'elementwise/random.cpp',
    'norm/layer_norm.cpp',
    'norm/softmax.cpp',
    'simd/attention.cpp',
    'simd/depthwise.cpp',
    'simd/dots.cpp',
    'simd/elementwise.cpp',
    'simd/gates.cpp',
    'simd/gemm.cpp',
    'simd/instruction_set.cpp',
    'simd/normalize.cpp',
    'simd/pack.cpp',
    'simd/paired_gemm.cpp',
    'simd/reduce.cpp',
    'simd/scatter.cpp',
    'simd/sparse_gemm.cpp',
    'simd/winograd.cpp',
    'simd/winograd_products.cpp',
  ),
}
cpu_options = {'live_rows': batch_options, 'rules': batch_options, 'simd': library_options + ['unity=off']}
foreach name, sources : cpu_batches
  graph_objects += static_library(
    'cpu_' + name,
    sources,
    include_directories: [graph_include, graph_private_include],
    dependencies: [highway_dep, tbb_dep],
    # A multiply-add is fused only where the code says so, which keeps the bits alike on all paths through a kernel.
    # The other flags let plain loops be vectorized at -O2.
    cpp_args: ['-ffp-contract=off', '-fno-math-errno', '-ftree-vectorize', library_args],
    cpp_pch: name == 'simd' and get_option('batches') ? 'pch/simd_pch.h' : [],
    pic: true,
    override_options: cpu_options.get(name, hot_options),
  ).extract_all_objects(recursive: false)
endforeach
graph_private_deps += [highway_dep, tbb_dep]
