# Debian's numpy and h5py belong to /usr/bin/python3, which need not be the one on the PATH.
python = find_program('/usr/bin/python3', 'python3')
check = [files('check.py'), meson.project_build_root() / 'lamina']

# Under the sanitizers the cpu takes all cases, and the C++ tests take each of the reference backend's kernels.
foreach device, choice : {'cpu': [], 'reference': get_option('b_sanitize') == 'none' ? [] : ['--spread', '4']}
  foreach group : ['core', 'layers', 'legacy', 'sequence', 'training', 'updates']
    test(
      '@0@ on @1@'.format(group, device),
      python,
      args: check + ['--group', group, '--device', device] + choice,
      env: {'LAMINA_VERIFY_GRAPHS': '1'},
      suite: 'conformance',
      timeout: 900,
    )
  endforeach
endforeach

if has_cuda_tests
  # The double compiles each case's kernels, which takes too long for all cases, and longer under the sanitizers.
  some = get_option('b_sanitize') == 'none' ? {
    'core': [],
    'layers': ['--spread', '10'],
    'legacy': ['--spread', '10'],
    'sequence': ['--spread', '10'],
    'training': ['--spread', '10'],
    'updates': [],
  } : {'core': ['--spread', '4'], 'sequence': ['--spread', '2'], 'updates': ['--spread', '2']}
  foreach group, choice : some
    test(
      '@0@ on the double of cuda'.format(group),
      python,
      args: check + ['--group', group, '--device', 'cuda'] + choice,
      env: {
        'LAMINA_CUDA_PATH': cuda_double_folder,
        'LAMINA_CUDA_CACHE': cuda_double_folder / 'cache',
        'LAMINA_VERIFY_GRAPHS': '1',
      },
      depends: cuda_double_names,
      suite: ['conformance', 'cuda'],
      timeout: 1800,
    )
  endforeach
endif
