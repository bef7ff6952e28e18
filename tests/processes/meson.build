# Every rank runs every test of this program, so all must make the same collective calls: prefer CHECK to REQUIRE.
rank_tests = executable(
  'lamina-rank-tests',
  files(
    'averaging_test.cpp',
    'compare.cpp',
    'data_parallel_test.cpp',
    'replicas_test.cpp',
    'silence_test.cpp',
    'sparse_test.cpp',
    'team_test.cpp',
    'transfer_test.cpp',
  ),
  objects: lamina_tests.extract_objects(support_sources + remote_test_sources),
  include_directories: [graph_private_include, include_directories('..')],
  dependencies: test_deps,
  cpp_pch: get_option('batches') ? '../pch/tests_pch.h' : [],
  link_args: caller_link_args,
  kwargs: caller_settings,
)

on_ranks = find_program('on-ranks')
test('C++ on 3 ranks', on_ranks, args: ['3', rank_tests], suite: 'processes', timeout: 900)
test('ranks that end', find_program('endings'), args: rank_tests, suite: 'processes', timeout: 400)
test('an early exit', on_ranks, args: ['3', rank_tests, '[exit]'], suite: 'processes', timeout: 300)
